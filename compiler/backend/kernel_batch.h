// Gets the code for all of a module's kernels, from the cache or by compiling. Both back ends use
// it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/backend/kernel_store.h"

namespace hlod::compiler {

/// One of the distinct kernels that a module needs.
struct KernelRequest {
  /// Two fingerprints are equal exactly when the code would be, so it includes the target and the
  /// effort.
  std::string fingerprint;
  int64_t size = 0;  ///< Any measure that grows with the time that it takes to compile.
  std::function<std::string()> compile;
};

/// A last step for the kernels that have just been compiled, which changes their code in place. It
/// gets them all at once, the largest first.
using FinishKernels = std::function<void(std::span<std::string* const> code)>;

/// Returns each kernel's code. The kernels that `store` lacks are compiled in parallel, and then
/// kept there. `store` may be null, and either function may be empty. Requests that take timings
/// must run `one_at_a_time`.
std::vector<std::string> find_or_compile(std::span<const KernelRequest> requests,
                                         KernelStore* store,
                                         const std::function<void(double share)>& on_progress,
                                         const FinishKernels& finish = {},
                                         bool one_at_a_time = false);

}  // namespace hlod::compiler
