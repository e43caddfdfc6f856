// Which of a run's arrays share memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hlod {

using Extent = std::span<const std::byte>;

/// Returns for each extent the others that it overlaps, as far as a run cares: the number of the
/// one other if that is the very same bytes, or else one of these two. Empty extents are alone.
std::vector<int> find_overlaps(std::span<const Extent> extents);
inline constexpr int kAlone = -1;
inline constexpr int kEntangled = -2;

}  // namespace hlod
