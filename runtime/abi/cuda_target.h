#pragma once

#include <string>
#include <string_view>

#include "proto/options.h"

namespace hlod::cuda {

inline bool names_gpu(std::string_view target) {
  return std::holds_alternative<CudaTarget>(parse_target(target));
}

/// Gives "cuda" and "cuda:fast" the architecture of this process's GPU. Leaves others as they are.
std::string resolve_target(std::string target);

}  // namespace hlod::cuda
