#include "compiler/backend/cpu/vector_layout.h"

#include <algorithm>
#include <bit>

#include "compiler/plan/code_size.h"

namespace hlod::cpu {
namespace {

constexpr int64_t kEnoughUnits = 16;
/// A reduction is bound by the latency of its accumulators, so it keeps this many independent
/// vectors of them, as long as they fit in registers.
constexpr int kIndependentVectors = 4, kMostAccumulators = 8;
constexpr int64_t kShortBodyCycles = 24;
constexpr int64_t kLongestShuffled = 4;

int native_width(const Nest& nest, Isa isa) {
  const int bytes = isa == Isa::avx512 ? 64 : isa == Isa::avx2 ? 32 : 16;
  const auto is_f64 = [](const Node& node) { return node.type == ElementType::f64; };
  return bytes / (std::ranges::any_of(nest.nodes, is_f64) ? 8 : 4);
}

/// The axis of the vectors, and the other axis of the tiles, if any.
struct Direction {
  int axis;
  int across = Tiling::kNone;
};

/// Estimates the cycles of the whole nest.
double cost(const Nest& nest, std::span<const AxisSet> varies, Direction direction, Isa isa) {
  const int axis = direction.axis;
  const int native = native_width(nest, isa);
  const int64_t extent = nest.extents[axis];
  const int64_t lanes = std::min<int64_t>(extent, native);
  const auto access = [&](const Address& address, bool shuffles) -> int64_t {
    const bool indirect = std::ranges::any_of(address.terms, [&](const Address::Term& term) {
      return (varies[term.node] & axis_bit(axis)) != 0;
    });
    const int64_t stride = address.strides[axis];
    if (!indirect && (stride == 0 || stride == 1)) return 0;
    return !indirect && shuffles ? 2 * std::abs(stride) : 4 + lanes;
  };
  int64_t per_vector = cycles_per_vector(nest) / 2 + 1;
  std::vector<bool> is_transposed(nest.addresses.size());
  if (direction.across != Tiling::kNone) {
    for (const TransposedArray& array : transposed_arrays(nest, axis, direction.across, isa)) {
      per_vector += cycles_to_transpose(nest, array, axis, direction.across) * native / 16;
      for (const int address : array.addresses) is_transposed[address] = true;
    }
  }
  for (const Node& node : nest.nodes) {
    if (node.op != ScalarOp::load || is_transposed[node.value]) continue;
    const Address& from = nest.addresses[node.value];
    per_vector += access(from, loads_by_shuffle(from.strides[axis], byte_size(node.type), isa));
  }
  for (const Store& store : nest.stores) {
    const Address& to = nest.addresses[store.address];
    per_vector += 2 * access(to, stores_by_shuffle(to.strides[axis], isa));
  }

  constexpr double kFoldingLanes = 10;
  const int64_t vectors = nest.points() / extent * ((extent + native - 1) / native);
  const int64_t folds = axis >= nest.parallel_axes ? nest.parallel_points() : 0;
  return static_cast<double>(vectors) * static_cast<double>(per_vector) +
         static_cast<double>(folds) * kFoldingLanes;
}

/// Inner axes come first, and so win ties.
std::vector<Direction> possible_directions(const Nest& nest, Isa isa) {
  const bool reduces = nest.axes() > nest.parallel_axes;
  const int last = nest.parallel_axes - 1;
  std::vector<Direction> directions;
  if (reduces && !as_folds(nest).empty()) directions.push_back({nest.axes() - 1});
  for (int axis = last; axis >= std::max(last - 1, 0); --axis) directions.push_back({axis});
  if (last < 0) return directions;
  // Results are stored along the last parallel axis, so that only loads need to be transposed.
  for (int across = nest.axes() - 1; across >= (reduces ? nest.axes() - 1 : 0); --across) {
    if (across != last && tiling_of(nest, last, 1, across, isa)) {
      directions.push_back({last, across});
    }
  }
  return directions;
}

/// The cycles that find the rows of a gather. All lanes share them, however many there are.
int64_t cycles_of_row_indices(const Nest& nest, std::span<const AxisSet> varies, int axis) {
  std::vector<NodeId> indices;
  for (const Address& address : nest.addresses) {
    for (const Address::Term& term : address.terms) {
      if ((varies[term.node] & axis_bit(axis)) == 0) indices.push_back(term.node);
    }
  }
  Nest shared;
  for (const NodeId id : needed_by(nest, {}, indices)) shared.nodes.push_back(nest.nodes[id]);
  return cycles_per_vector(shared);
}

int narrowest_width(int64_t extent, int native) {
  return static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(extent), native));
}

VectorLayout layout_of(const Nest& nest, Direction direction, int width, Isa isa) {
  VectorLayout layout{direction.axis, width};
  if (direction.across != Tiling::kNone) {
    layout.tiling = tiling_of(nest, direction.axis, width, direction.across, isa);
  }
  layout.vectors_are_units = !layout.along_reduction(nest) && !layout.tiles_are_units(nest) &&
                             layout.units(nest) < kEnoughUnits;
  return layout;
}

}  // namespace

bool loads_by_shuffle(int64_t stride, int element_bytes, Isa isa) {
  const bool has_masks = isa == Isa::avx512 || (isa == Isa::avx2 && element_bytes >= 4);
  return std::abs(stride) == 1 || (has_masks && stride > 1 && stride <= kLongestShuffled);
}

bool stores_by_shuffle(int64_t stride, Isa isa) {
  return std::abs(stride) == 1 || (isa == Isa::avx512 && stride > 1 && stride <= kLongestShuffled);
}

std::vector<int> VectorLayout::unit_axes(const Nest& nest) const {
  std::vector<int> axes;
  for (int other = 0; other < nest.parallel_axes; ++other) {
    if (other != axis) axes.push_back(other);
  }
  if (vectors_are_units) axes.push_back(axis);
  if (tiles_are_units(nest)) {
    axes.push_back(axis);
    // Tiles follow each other along the rows that are transposed, unless the results' rows are so
    // short that neighbours share their cache lines.
    if (nest.extents[axis] >= width) std::swap(axes[tiling.across], axes.back());
  }
  return axes;
}

int VectorLayout::unit_length(int unit_axis) const {
  if (unit_axis == axis) return tiling ? tiling.lanes : width;
  return unit_axis == tiling.across ? tiling.steps : 1;
}

int64_t VectorLayout::units_along(const Nest& nest, int unit_axis) const {
  return (nest.extents[unit_axis] - 1) / unit_length(unit_axis) + 1;
}

int64_t VectorLayout::units(const Nest& nest) const {
  int64_t units = 1;
  for (const int each : unit_axes(nest)) units *= units_along(nest, each);
  return units;
}

int64_t VectorLayout::parts(const Nest& nest) const {
  if (axis == kScalar || along_reduction(nest)) return nest.parallel_points();
  if (tiles_are_units(nest)) return product(IntSpan(nest.extents).first(tiling.across));
  const bool in_order =
      vectors_are_units && axis == nest.parallel_axes - 1 && nest.extents[axis] % width == 0;
  return product(IntSpan(nest.extents).first(axis)) * (in_order ? vectors(nest) : 1);
}

VectorLayout choose_layout(const Nest& nest, Isa isa) {
  const int native = native_width(nest, isa);
  const std::vector<AxisSet> varies = variation(nest);
  const std::vector<Direction> candidates = possible_directions(nest, isa);
  if (candidates.empty()) return {};

  const Direction best = std::ranges::min(candidates, {}, [&](Direction direction) {
    // Going across rows also wastes cache lines, which the estimate does not see.
    return cost(nest, varies, direction, isa) * (direction.axis == nest.parallel_axes - 2 ? 2 : 1);
  });
  VectorLayout layout{best.axis};
  const int64_t extent = nest.extents[layout.axis];
  layout.width = narrowest_width(extent, native);
  if (!nest.accumulators.empty() &&
      cycles_per_vector(nest) - cycles_of_row_indices(nest, varies, layout.axis) <=
          kShortBodyCycles) {
    const int64_t fewest_steps = layout.along_reduction(nest) ? 2 : 1;
    const int64_t most_vectors =
        std::min<int64_t>(kIndependentVectors, kMostAccumulators / std::ssize(nest.accumulators));
    while (2 * layout.width <= most_vectors * native && extent % (2 * layout.width) == 0 &&
           extent / (2 * layout.width) >= fewest_steps) {
      layout.width *= 2;
    }
  }
  return layout_of(nest, best, layout.width, isa);
}

double cost_of_best_layout(const Nest& nest, Isa isa) {
  const VectorLayout best = choose_layout(nest, isa);
  if (best.axis == VectorLayout::kScalar) return static_cast<double>(cycles_of(nest, best));
  return cost(nest, variation(nest), {best.axis, best.tiling.across}, isa);
}

std::vector<VectorLayout> possible_layouts(const Nest& nest, Isa isa) {
  constexpr int64_t kLargestCode = 1200;
  const int native = native_width(nest, isa);
  const int64_t most_vectors =
      std::clamp<int64_t>(kLargestCode / plan::code_size(nest), 1, kIndependentVectors);
  const std::vector<AxisSet> varies = variation(nest);
  const VectorLayout usual = choose_layout(nest, isa);
  const Direction likely{usual.axis, usual.tiling.across};
  std::vector<VectorLayout> layouts;
  for (const Direction direction : possible_directions(nest, isa)) {
    // The estimate is seldom this wrong, and a nest full of gathers is slow to compile.
    if (cost(nest, varies, direction, isa) > 2.5 * cost(nest, varies, likely, isa)) continue;
    const int64_t extent = nest.extents[direction.axis];
    for (int width = narrowest_width(extent, native);
         width <= most_vectors * native && width < 2 * extent; width *= 2) {
      layouts.push_back(layout_of(nest, direction, width, isa));
    }
  }
  return layouts;
}

int64_t cycles_of(const Nest& nest, const VectorLayout& layout) {
  return nest.points() / std::min(layout.width, 16) * cycles_per_vector(nest);
}

}  // namespace hlod::cpu
