// An executable carries its canonical module, so that a later release can compile it again.
#pragma once

#include <string>

#include "compiler/plan/plan.h"
#include "compiler/read/hlo_proto/writer.h"
#include "proto/hlox.h"

namespace hlod::compiler {

/// Serializes and compresses the module. A large constant that is also in the executable's
/// constants section is not stored a second time.
class PackedModule {
 public:
  /// Does the work that needs no plan. It keeps references to the module's large constants, since
  /// the passes may drop them.
  explicit PackedModule(const hlo::Module& module);

  /// Points `sections` at the packed module, which lasts as long as this object, and releases the
  /// constants. Call it once.
  void add_to(HloxSections& sections, const plan::Plan& plan);

 private:
  hlo::GappedProto proto_;
  std::string section_;
};

}  // namespace hlod::compiler
