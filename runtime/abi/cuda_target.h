#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hlod::cuda {

/// What a target such as "cuda:sm_90" or "cuda:sm_80:fast" says.
struct Target {
  int architecture = 0;  ///< Ten times the compute capability.
  /// Products of f32 round their factors to TF32, and scatters add floats in any order.
  bool fast = false;
};

inline bool names_gpu(std::string_view target) {
  return target == "cuda" || target.starts_with("cuda:");
}

/// Nothing unless `target` is resolved.
inline std::optional<Target> parse_target(std::string_view target) {
  constexpr std::string_view kFast = ":fast";
  const bool fast = target.ends_with(kFast);
  if (fast) target.remove_suffix(kFast.size());
  if (target == "cuda:sm_80") return Target{80, fast};
  if (target == "cuda:sm_90") return Target{90, fast};
  return std::nullopt;
}

/// Gives "cuda" and "cuda:fast" the architecture of this process's GPU. Leaves others as they are.
std::string resolve_target(std::string target);

}  // namespace hlod::cuda
