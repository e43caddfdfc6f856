#include "compiler/backend/cpu/tiles.h"

#include <algorithm>
#include <bit>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {
namespace {

/// Each array's tile takes some kilobytes of the L1 cache.
constexpr size_t kMostTransposedArrays = 6;
constexpr int64_t kMostInterleaved = 4;
/// A tile takes two cache lines of each row. With more, those of a matrix whose rows are a power of
/// two apart evict the next tile's.
constexpr int kTileRowBytes = 128, kLongestTileSide = 64;
/// A smaller tile does not repay the call that transposes it.
constexpr int64_t kShortestTileSide = 4, kSmallestTile = 64;
/// A smaller array is likely to be in the L2 cache.
constexpr int64_t kFewestPrefetchedBytes = int64_t{512} << 10;

}  // namespace

std::vector<TransposedArray> transposed_arrays(const Nest& nest, int axis, int across, Isa isa) {
  const std::vector<AxisSet> varies = variation(nest);
  const auto moves_in_tile = [&](const Address::Term& term) {
    return (varies[term.node] & (axis_bit(axis) | axis_bit(across) | kCarried)) != 0;
  };
  std::vector<Node> loads;
  for (const Node& node : nest.nodes) {
    if (node.op != ScalarOp::load) continue;
    const Address& from = nest.addresses[node.value];
    const int64_t step = std::abs(from.strides[across]);
    if (step > 0 && step <= kMostInterleaved && std::abs(from.strides[axis]) > step &&
        !loads_by_shuffle(from.strides[axis], byte_size(node.type), isa) &&
        std::ranges::none_of(from.terms, moves_in_tile)) {
      loads.push_back(node);
    }
  }
  std::ranges::stable_sort(loads, {},
                           [&](const Node& load) { return nest.addresses[load.value].offset; });

  std::vector<TransposedArray> arrays;
  for (const Node& load : loads) {
    const Address& from = nest.addresses[load.value];
    const auto joined = std::ranges::find_if(arrays, [&](const TransposedArray& array) {
      const Address& first = nest.addresses[array.addresses[0]];
      return first.buffer == from.buffer && first.strides == from.strides &&
             first.terms == from.terms && array.element_bytes == byte_size(load.type) &&
             from.offset >= first.offset &&
             from.offset - first.offset < std::abs(from.strides[across]);
    });
    if (joined != arrays.end()) {
      joined->addresses.push_back(static_cast<int>(load.value));
    } else if (arrays.size() < kMostTransposedArrays) {
      arrays.push_back({{static_cast<int>(load.value)}, byte_size(load.type)});
    }
  }
  return arrays;
}

Tiling tiling_of(const Nest& nest, int axis, int width, int across, Isa isa) {
  const int64_t lanes = nest.extents[axis], steps = nest.extents[across];
  if (std::min(lanes, steps) < kShortestTileSide || lanes * steps < kSmallestTile) return {};
  const std::vector<TransposedArray> arrays = transposed_arrays(nest, axis, across, isa);
  if (arrays.empty()) return {};

  int bytes = 0;  // Of one step along a row.
  for (const TransposedArray& array : arrays) {
    const int64_t step = std::abs(nest.addresses[array.addresses[0]].strides[across]);
    bytes = std::max(bytes, array.element_bytes * static_cast<int>(step));
  }
  const int side = std::min<int>(std::bit_floor<unsigned>(kTileRowBytes / bytes), kLongestTileSide);
  Tiling tiling{across, std::max(side, width), side,
                nest.points() >= kFewestPrefetchedBytes / bytes};
  // A reduction holds the totals of one vector.
  if (across >= nest.parallel_axes || lanes <= width) tiling.lanes = width;
  // Where one side is short, the other makes up for it.
  if (tiling.lanes < side) {
    tiling.steps *= 2;
  } else if (steps * 2 <= side && across < nest.parallel_axes && lanes > tiling.lanes) {
    tiling.lanes *= 2;
  }
  return tiling;
}

int64_t cycles_to_transpose(const Nest& nest, const TransposedArray& array, int axis, int across) {
  constexpr int64_t kPerCall = 40, kPerFourBytes = 5;
  const int64_t step = std::abs(nest.addresses[array.addresses[0]].strides[across]);
  const int64_t vectors = nest.extents[across] * (nest.extents[axis] > 16 ? 2 : 1);
  return kPerFourBytes * step * std::max(array.element_bytes / 4, 1) + kPerCall / vectors;
}

std::optional<Nest> with_runs_as_elements(const Nest& nest) {
  if (nest.nodes.size() != 1 || nest.nodes[0].op != ScalarOp::load || nest.stores.size() != 1 ||
      nest.axes() < 2) {
    return std::nullopt;
  }
  const int bytes = byte_size(nest.nodes[0].type);
  const int64_t run = nest.extents.back();
  const auto is_aligned_run = [&](const Address& address) {
    const auto divides = [&](int64_t distance) { return distance % run == 0; };
    return address.strides.back() == 1 && divides(address.offset) &&
           std::all_of(address.strides.begin(), address.strides.end() - 1, divides);
  };
  Nest wider = nest;
  if (run <= 8 / bytes && std::has_single_bit<uint64_t>(run) &&
      std::ranges::all_of(nest.addresses, is_aligned_run)) {
    wider.nodes[0].type = unsigned_of_size(bytes * static_cast<int>(run));
    wider.extents.pop_back();
    --wider.parallel_axes;
    for (Address& address : wider.addresses) {
      address.strides.pop_back();
      address.offset /= run;
      for (int64_t& stride : address.strides) stride /= run;
    }
  } else if (nest.nodes[0].type == ElementType::c64) {
    wider.nodes[0].type = ElementType::u64;
  } else {
    return std::nullopt;
  }
  return wider;
}

}  // namespace hlod::cpu
