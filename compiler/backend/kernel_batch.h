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
  /// Equal exactly when the code is, so it tells the target and the effort too.
  std::string fingerprint;
  int64_t size = 0;  ///< Grows with the time that it takes to compile.
  std::function<std::string()> compile;
};

/// A last step for the kernels that have just been compiled, which changes their code in place. It
/// gets them all at once, the largest first.
using FinishKernels = std::function<void(std::span<std::string* const> code)>;

/// Each kernel's code. What `store` lacks is compiled in parallel, and kept there. `store` may be
/// null, and either function empty.
std::vector<std::string> find_or_compile(std::span<const KernelRequest> requests,
                                         KernelStore* store,
                                         const std::function<void(double share)>& on_progress,
                                         const FinishKernels& finish = {});

}  // namespace hlod::compiler
