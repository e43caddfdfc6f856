#include "compiler/backend/cpu/vector_layout.h"

#include <algorithm>
#include <bit>

#include "compiler/plan/code_size.h"

namespace hlod::cpu {
namespace {

constexpr int64_t kEnoughUnits = 16;
/// A reduction is bound by the latency of its accumulators, so it keeps this many independent
/// vectors of them, as long as they fit in registers.
constexpr int kIndependentVectors = 4;
constexpr int64_t kShortBodyCycles = 24;
constexpr int64_t kLongestShuffled = 4;

int native_width(const Nest& nest, Isa isa) {
  const int bytes = isa == Isa::avx512 ? 64 : isa == Isa::avx2 ? 32 : 16;
  const auto is_f64 = [](const Node& node) { return node.type == ElementType::f64; };
  return bytes / (std::ranges::any_of(nest.nodes, is_f64) ? 8 : 4);
}

/// Estimates the cycles of the whole nest with vectors along `axis`.
double cost(const Nest& nest, std::span<const AxisSet> varies, int axis, Isa isa) {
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
  for (const Node& node : nest.nodes) {
    if (node.op != ScalarOp::load) continue;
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
std::vector<int> possible_axes(const Nest& nest) {
  std::vector<int> axes;
  if (nest.axes() > nest.parallel_axes && !as_folds(nest).empty()) axes.push_back(nest.axes() - 1);
  for (int axis = nest.parallel_axes - 1; axis >= std::max(nest.parallel_axes - 2, 0); --axis) {
    axes.push_back(axis);
  }
  return axes;
}

int narrowest_width(int64_t extent, int native) {
  return static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(extent), native));
}

VectorLayout layout_of(const Nest& nest, int axis, int width) {
  VectorLayout layout{axis, width};
  layout.vectors_are_units = !layout.along_reduction(nest) && layout.units(nest) < kEnoughUnits;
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
  return axes;
}

int64_t VectorLayout::units(const Nest& nest) const {
  int64_t units = 1;
  for (const int each : unit_axes(nest)) units *= each == axis ? vectors(nest) : nest.extents[each];
  return units;
}

int64_t VectorLayout::parts(const Nest& nest) const {
  if (axis == kScalar || along_reduction(nest)) return nest.parallel_points();
  const bool in_order =
      vectors_are_units && axis == nest.parallel_axes - 1 && nest.extents[axis] % width == 0;
  return product(IntSpan(nest.extents).first(axis)) * (in_order ? vectors(nest) : 1);
}

VectorLayout choose_layout(const Nest& nest, Isa isa) {
  const int native = native_width(nest, isa);
  const std::vector<AxisSet> varies = variation(nest);
  const std::vector<int> candidates = possible_axes(nest);
  if (candidates.empty()) return {};

  VectorLayout layout;
  layout.axis = std::ranges::min(candidates, {}, [&](int axis) {
    // Going across rows also wastes cache lines, which the estimate does not see.
    return cost(nest, varies, axis, isa) * (axis == nest.parallel_axes - 2 ? 2 : 1);
  });
  const int64_t extent = nest.extents[layout.axis];
  layout.width = narrowest_width(extent, native);
  if (!nest.accumulators.empty() && cycles_per_vector(nest) <= kShortBodyCycles) {
    const int64_t fewest_steps = layout.along_reduction(nest) ? 2 : 1;
    while (layout.width < kIndependentVectors * native && extent % (2 * layout.width) == 0 &&
           extent / (2 * layout.width) >= fewest_steps) {
      layout.width *= 2;
    }
  }
  return layout_of(nest, layout.axis, layout.width);
}

std::vector<VectorLayout> possible_layouts(const Nest& nest, Isa isa) {
  constexpr int64_t kLargestCode = 1200;
  const int native = native_width(nest, isa);
  const int64_t most_vectors =
      std::clamp<int64_t>(kLargestCode / plan::code_size(nest), 1, kIndependentVectors);
  const std::vector<AxisSet> varies = variation(nest);
  const int likely = choose_layout(nest, isa).axis;
  std::vector<VectorLayout> layouts;
  for (const int axis : possible_axes(nest)) {
    // The estimate is seldom this wrong, and a nest full of gathers is slow to compile.
    if (cost(nest, varies, axis, isa) > 2.5 * cost(nest, varies, likely, isa)) continue;
    const int64_t extent = nest.extents[axis];
    for (int width = narrowest_width(extent, native);
         width <= most_vectors * native && width < 2 * extent; width *= 2) {
      layouts.push_back(layout_of(nest, axis, width));
    }
  }
  return layouts;
}

int64_t cycles_of(const Nest& nest, const VectorLayout& layout) {
  return nest.points() / std::min(layout.width, 16) * cycles_per_vector(nest);
}

}  // namespace hlod::cpu
