#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "compiler/explain/inspection.h"
#include "compiler/options.h"
#include "compiler/passes/spmd/partition.h"

namespace hlod::compiler {

class KernelStore;

/// A digest of the compiler's sources and of LLVM's version.
std::string_view identity();

/// Pays the one-time costs of code generation, so that the first compile does not.
void warm_up();

struct Compiled {
  std::string hlox;
  int64_t argument_bytes = 0;
  int64_t result_bytes = 0;
  int64_t scratch_bytes = 0;
};

/// Hears each phase begin, and "generate" again after each kernel, with the estimated share of the
/// whole compile that is done. Is called on any thread, but on one at a time.
using PhaseListener = std::function<void(std::string_view phase, double fraction)>;

/// Hears the program as each phase leaves it, with a file name such as "02-simplify.hlo".
using DumpListener = std::function<void(std::string_view file_name, std::string_view text)>;

/// One module's way through the compiler, with a stop after the key so that a cache can be asked.
class Compilation {
 public:
  /// Reads and verifies `module`, which is an HloModuleProto or HLO text.
  Compilation(std::string_view module, const Options& options);
  ~Compilation();

  const std::string& key() const;
  const Options& options() const;  ///< Resolved.
  /// In canonical form. The last three functions use it up.
  const hlo::Module& module() const;
  /// The serialized Signature of proto/signature.proto. It is read from module().
  std::string signature() const;

  /// The devices that the module itself states.
  hlo::Grid stated_grid() const;
  /// Empty unless the options asked for partitions.
  std::vector<passes::ReplicatedOp> replicated_ops() const;

  /// Whether finish() is sure to take well under a millisecond, and to want no stored kernel.
  bool is_trivial() const;

  /// Does the first part of finish() early. Other threads may read module() meanwhile.
  void pack_module();

  /// Call one of these, once. Without `kernels`, every kernel is compiled afresh.
  Compiled finish(const PhaseListener& on_phase = {}, const DumpListener& on_dump = {},
                  KernelStore* kernels = nullptr);
  Inspection inspect();
  hlo::Module release_module();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hlod::compiler
