#include "sdk/pjrt/layouts/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "runtime/kernels/odometer.h"

namespace hlod::pjrt {
namespace {

struct Axis {
  int64_t size = 1, to = 0, from = 0;
};

/// Copies runs of bytes in square blocks, so that a transpose uses all of each cache line that it
/// touches. `kRun` is their length, or else 0 where that is only known as `run`.
template <int kRun>
void copy_plane(std::byte* to, const std::byte* from, Axis rows, Axis columns, int64_t run) {
  constexpr int64_t kBlock = 32;
  for (int64_t top = 0; top < rows.size; top += kBlock) {
    const int64_t bottom = std::min(top + kBlock, rows.size);
    for (int64_t left = 0; left < columns.size; left += kBlock) {
      const int64_t right = std::min(left + kBlock, columns.size);
      for (int64_t i = top; i < bottom; ++i) {
        for (int64_t j = left; j < right; ++j) {
          std::memcpy(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from,
                      kRun > 0 ? kRun : run);
        }
      }
    }
  }
}

auto plane_copier(int64_t run) {
  switch (run) {
    case 1: return &copy_plane<1>;
    case 2: return &copy_plane<2>;
    case 4: return &copy_plane<4>;
    case 8: return &copy_plane<8>;
    default: return &copy_plane<0>;
  }
}

/// Removes and returns the axis with the shortest of these strides, or else one of size 1.
Axis take_finest(std::vector<Axis>& axes, int64_t Axis::* stride) {
  if (axes.empty()) return {};
  const auto finest =
      std::ranges::min_element(axes, {}, [&](const Axis& axis) { return std::abs(axis.*stride); });
  const Axis taken = *finest;
  axes.erase(finest);
  return taken;
}

}  // namespace

void copy_array(const ArrayType& type, std::byte* to, IntSpan to_strides, const std::byte* from,
                IntSpan from_strides) {
  if (type.elements() == 0) return;
  // The dimensions in which both arrays are dense become one run of bytes. They are the last ones
  // unless both arrays have another layout.
  int64_t run = byte_size(type.element);
  std::vector<Axis> axes;
  const auto joins_run = [&](const Axis& axis) {
    const bool is_dense = axis.size == 1 || (axis.to == run && axis.from == run);
    if (is_dense) run *= axis.size;
    return is_dense;
  };
  for (int d = type.rank(); d-- > 0;) {
    const Axis axis{type.dims[d], to_strides[d], from_strides[d]};
    if (!joins_run(axis)) axes.push_back(axis);
  }
  while (std::erase_if(axes, joins_run) > 0) continue;
  if (axes.empty()) return void(std::memcpy(to, from, run));

  const Axis columns = take_finest(axes, &Axis::to), rows = take_finest(axes, &Axis::from);
  std::ranges::reverse(axes);
  Ints sizes, point(axes.size());
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  const auto copy = plane_copier(run);
  do {
    int64_t to_offset = 0, from_offset = 0;
    for (size_t d = 0; d < axes.size(); ++d) {
      to_offset += point[d] * axes[d].to;
      from_offset += point[d] * axes[d].from;
    }
    copy(to + to_offset, from + from_offset, rows, columns, run);
  } while (advance(point.data(), sizes));
}

}  // namespace hlod::pjrt
