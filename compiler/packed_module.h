#pragma once

#include <string>

#include "compiler/plan/plan.h"
#include "compiler/read/hlo_proto/writer.h"
#include "proto/hlox.h"

namespace hlod::compiler {

/// The canonical module, on its way into an executable. A large constant that the program holds
/// too is not stored a second time.
class PackedModule {
 public:
  /// Does all that needs no plan. It shares the module's large constants, which passes may drop.
  explicit PackedModule(const hlo::Module& module);

  /// Sets the section for the module, which is good for as long as this object. It lets go of the
  /// constants. Call it once.
  void add_to(HloxSections& sections, const plan::Plan& plan);

 private:
  hlo::GappedProto proto_;
  std::string section_;
};

}  // namespace hlod::compiler
