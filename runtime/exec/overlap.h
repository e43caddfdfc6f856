// Where a run's arrays lie: whether they are aligned, and which of them share memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/abi/element_type.h"

namespace hlod {

inline bool is_aligned(const void* data, ElementType element) {
  return (reinterpret_cast<uintptr_t>(data) & (byte_size(component_type(element)) - 1)) == 0;
}

using Extent = std::span<const std::byte>;

/// Returns for each extent the others that it overlaps, as far as a run cares: the number of the
/// one other if that is the very same bytes, or else one of these two. Empty extents are alone.
std::vector<int> find_overlaps(std::span<const Extent> extents);
inline constexpr int kAlone = -1;
inline constexpr int kEntangled = -2;

}  // namespace hlod
