#pragma once

// The versions of StableHLO's portable bytecode that the compiler reads, as major, minor and patch.
// The PJRT plugin advertises them, so that a framework writes a version in this range.

#include <array>
#include <cstdint>

namespace hlod {

inline constexpr std::array<int64_t, 3> kOldestStableHlo{0, 9, 0};
/// To raise this, add the new version's rows to the tables in compiler/read/mlir/bytecode.
inline constexpr std::array<int64_t, 3> kNewestStableHlo{1, 27, 4};

}  // namespace hlod
