// The ops that move elements along a cut dimension.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

constexpr Factor::Role kShifted = Factor::Role::shifted;

/// The ranges from which the tiles of a result of `size` elements take every `stride`th.
Ranges ranges_for(int64_t size, int64_t tile, int64_t first, int64_t stride = 1) {
  return {first, tile * stride, (tile - 1) * stride + 1, (size + tile - 1) / tile};
}

/// The part of a device's tile that a window may overlap. It has `size` elements wherever the
/// window lies, and begins at `start` in the tile and at `in_window` in the window.
struct Overlap {
  Overlap(Device& device, const CutDimension& cut, int64_t tile, const Term& window_start,
          int64_t window_size)
      : size(std::min(window_size, tile)),
        start(clamped(window_start - device.by_position(cut.group.along, tile), 0, tile - size)),
        in_window(device.by_position(cut.group.along, tile) + start - window_start) {}

  int64_t size;
  Term start, in_window;
};

/// Returns a window of a cut dimension, with zeros for the elements that other devices hold.
Term own_part_of_window(Device& device, const Term& x, const CutDimension& cut, const Term& start,
                        int64_t size) {
  const Overlap overlap(device, cut, x.dims()[cut.dim], start, size);
  const Term piece = device.dynamic_slice(x, cut.dim, overlap.start, overlap.size);
  const Term zero = device.scalar(x.type(), 0);
  if (size == 1) return where(overlap.in_window == 0, piece, zero);
  return device.dynamic_slice(piece.pad(cut.dim, size, size, zero.id()), cut.dim,
                              size - overlap.in_window, size);
}

/// Returns the start indices from operand `first` on, clamped as HLO says.
std::vector<Term> clamped_starts(LocalOp& op, size_t first, const Ints& window) {
  std::vector<Term> starts;
  for (size_t d = 0; d < window.size(); ++d) {
    starts.push_back(clamped(op.operand(first + d), 0, op.whole(0).dims[d] - window[d]));
  }
  return starts;
}

Term strided_slice(Builder& b, const Term& x, int64_t dim, int64_t start, int64_t size,
                   int64_t stride) {
  Ints dims = x.dims(), starts(x.rank()), limits = dims, strides(x.rank(), 1);
  if (std::exchange(dims[dim], size) == size) return x;
  starts[dim] = start;
  limits[dim] = start + (size - 1) * stride + 1;
  strides[dim] = stride;
  return {b, b.add({Op::slice,
                    b.array(x.type(), dims),
                    {x.id()},
                    {{Attr::slice_starts, starts},
                     {Attr::slice_limits, limits},
                     {Attr::slice_strides, strides}}})};
}

}  // namespace

void emit_iota(LocalOp& op) {
  const int64_t dim = op.attributes.number(Attr::index);
  const Axes& along = op.results[0].placement.dims[dim];
  if (along.empty()) return op.apply();
  const Ints dims = op.result_dims();
  op.give(op.device.indices(dims, dim, along, dims[dim]).to(op.whole(0).element));
}

void emit_slice(LocalOp& op) {
  Tile& result = op.results[0];
  if (std::ranges::all_of(op.cuts, &Axes::empty)) return op.apply();
  Device& device = op.device;
  const Ints &starts = op.list(Attr::slice_starts), &strides = op.list(Attr::slice_strides);
  const Ints tile = op.result_dims();
  Term x = op.operand(0);
  for (int64_t d = 0; d < x.rank(); ++d) {
    if (result.placement.dims[d].empty())
      x = strided_slice(device.b, x, d, starts[d], tile[d], strides[d]);
  }
  const bool had_terms = !result.placement.unreduced.empty();
  for (const CutDimension& cut : op.cut_dimensions(0, kShifted)) {
    const int64_t d = cut.dim, size = result.whole->dims[d];
    const Ranges ranges = ranges_for(size, tile[d], starts[d], strides[d]);
    // A short slice comes from a few devices, whose halos would be longer than all of it.
    if (strides[d] == 1 && ranges.span(x.dims()[d]) > 2 * size && can_share_by_or(x.type())) {
      x = own_part_of_window(device, x, cut, device.by_position({}, 0, starts[d]), size);
      result.placement.unreduced = united(result.placement.unreduced, cut.group.along);
      result.placement.dims[d] = {};
      result.has_one_holder = !had_terms;
    } else {
      x = strided_slice(device.b, fetch_range(device, x, cut, ranges), d, 0, tile[d], strides[d]);
    }
  }
  op.give(x);
}

/// Reversing the order of the tiles puts the padding first, and a shift takes it back to the end.
void emit_reverse(LocalOp& op) {
  op.apply();
  Term x = op.device.term(op.results[0].id);
  for (const CutDimension& cut : op.cut_dimensions(0, kShifted)) {
    const int64_t tiles = op.device.axes.count(cut.group.along), tile = x.dims()[cut.dim];
    x = op.device.permute(x, cut.group, [&](int64_t t) { return tiles - 1 - t; });
    x = fetch_range(op.device, x, cut, ranges_for(cut.size, tile, tiles * tile - cut.size));
  }
  op.give(x);
}

void emit_pad(LocalOp& op) {
  const Ints tile = op.result_dims();
  for (CutDimension& cut : op.cut_dimensions(0, kShifted)) {
    const int64_t d = cut.dim;
    const Term spaced =
        dilate(op.device, op.operand(0), cut, op.list(Attr::padding_interior)[d], op.operand(1));
    const Ranges ranges = ranges_for(op.whole(2).dims[d], tile[d], -op.list(Attr::padding_low)[d]);
    op.operands[0] = fetch_range(op.device, spaced, cut, ranges, op.operand(1)).id();
    for (const Attr attr : {Attr::padding_low, Attr::padding_high, Attr::padding_interior}) {
      op.set(attr, d, 0);
    }
  }
  op.apply();
}

void emit_concatenate(LocalOp& op) {
  const int64_t d = op.attributes.number(Attr::dimensions);
  const Axes& along = op.results[0].placement.dims[d];
  if (const int64_t first = op.node.roll; first != 0) {
    const Term x = op.operand(0);
    if (!along.empty())
      return op.give(roll(op.device, x, op.cut_dimensions(0, kShifted).front(), first));
    const Term end = x.slice(d, first, x.dims()[d]);
    return op.give(Term::concatenate({end, x.slice(d, 0, first)}, d));
  }
  if (along.empty()) return op.apply();
  const Ints tile = op.result_dims();
  const Term index = op.device.indices(tile, d, along, tile[d]);
  int64_t start = 0;
  for (size_t i = 0; i < op.operands.size(); start += op.whole(i++).dims[d]) {
    const Term part = fetch_range(op.device, op.operand(i), op.cut_dimensions(i, kShifted).front(),
                                  ranges_for(op.results[0].whole->dims[d], tile[d], -start));
    op.give(i == 0 ? part : where(index >= start, part, op.device.term(op.results[0].id)));
  }
}

void emit_dynamic_slice(LocalOp& op) {
  const Ints tile = op.result_dims();
  op.attributes.set(Attr::slice_sizes, tile);
  const std::vector<CutDimension> cuts = op.cut_dimensions(0, Factor::Role::folded);
  if (cuts.empty()) return op.apply();

  const std::vector<Term> starts = clamped_starts(op, 1, op.results[0].whole->dims);
  Term x = op.operand(0);
  for (int64_t d = 0; d < x.rank(); ++d) {
    if (std::ranges::count(cuts, d, &CutDimension::dim) > 0) continue;
    x = op.device.dynamic_slice(x, d, starts[d], tile[d]);
  }
  for (const CutDimension& cut : cuts) {
    x = own_part_of_window(op.device, x, cut, starts[cut.dim], tile[cut.dim]);
  }
  op.give(x);
  op.results[0].has_one_holder = op.results[0].placement.unreduced == united(op.folded_axes(), {});
}

/// Each device rewrites the part of its tile that the update may overlap, and keeps the old
/// elements where it does not.
void emit_dynamic_update_slice(LocalOp& op) {
  Device& device = op.device;
  const std::vector<CutDimension> cuts = op.cut_dimensions(0, kShifted);
  if (cuts.empty()) return op.apply();
  const std::vector<CutDimension> update_cuts = op.cut_dimensions(1, kShifted);
  const Ints& window = op.whole(1).dims;
  std::vector<Term> starts = clamped_starts(op, 2, window);
  Term update = op.operand(1);
  std::vector<std::pair<int64_t, Term>> shifts;  // Where the part begins in the window.
  for (const CutDimension& cut : cuts) {
    const int64_t d = cut.dim, tile = op.operand(0).dims()[d];
    const auto own = std::ranges::find(update_cuts, d, &CutDimension::dim);
    if (own != update_cuts.end()) {
      const int64_t start = std::clamp<int64_t>(
          op.graph.integer_at(op.node.operands[2 + d]).value(), 0, cut.size - window[d]);
      update = fetch_range(device, update, *own, ranges_for(cut.size, tile, -start));
      shifts.emplace_back(d, device.by_position(cut.group.along, tile, -start));
      starts[d] = device.scalar(ElementType::s64, 0);
      continue;
    }
    const Overlap overlap(device, cut, tile, starts[d], window[d]);
    if (window[d] > 1) {
      const Term padded =
          update.pad(d, overlap.size, overlap.size, device.scalar(update.type(), 0).id());
      update = device.dynamic_slice(padded, d, overlap.in_window + overlap.size, overlap.size);
    }
    shifts.emplace_back(d, overlap.in_window);
    starts[d] = overlap.start;
  }

  Term old = op.operand(0);
  for (int64_t d = 0; d < old.rank(); ++d)
    old = device.dynamic_slice(old, d, starts[d], update.dims()[d]);
  for (const auto& [d, shift] : shifts) {
    const ElementType type =
        op.whole(0).dims[d] < INT32_MAX / 4 ? ElementType::s32 : ElementType::s64;
    const Term index = Term::iota(device.b, type, update.dims(), d) + shift.to(type);
    update = where((index >= 0) & (index < window[d]), update, old);
  }
  op.operands[1] = update.id();
  for (size_t d = 0; d < starts.size(); ++d) op.operands[2 + d] = starts[d].id();
  op.apply();
}

}  // namespace hlod::spmd
