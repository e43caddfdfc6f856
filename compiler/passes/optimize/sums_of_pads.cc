// Rewrites a sum of many zero-padded arrays as updates in place. The gradient of a slice is such a
// pad, so the gradient of many slices is a sum of as many whole arrays. Adding each pad's operand
// to its own window of the total takes time only for that window.
//
// Outside the window, the sum is `total + 0`. That equals `total` unless `total` is -0. A sum of
// floats is -0 only where all its terms are, and padding is +0. So the rewrite is exact once the
// total includes two pads whose windows do not overlap.

#include <algorithm>

#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

struct Box {
  Ints starts, limits;

  bool is_empty() const { return !std::ranges::equal(starts, limits, std::less{}); }
};

/// Returns where the operand lies in the result, if `id` only adds zeros around it.
std::optional<Box> window_of_zero_pad(const Builder& b, Id id) {
  const Instruction& pad = b[id];
  if (pad.op != Op::pad || b[pad.operands[1]].op != Op::constant ||
      b.module().literal(b[pad.operands[1]]).find_first_not_of('\0') != std::string_view::npos) {
    return std::nullopt;
  }
  Box window{pad.attributes.list(Attr::padding_low), b.shape(pad.operands[0]).dims};
  for (size_t d = 0; d < window.starts.size(); ++d) {
    if (window.starts[d] < 0 || pad.attributes.list(Attr::padding_high)[d] < 0 ||
        pad.attributes.list(Attr::padding_interior)[d] != 0) {
      return std::nullopt;
    }
    window.limits[d] += window.starts[d];
  }
  return window;
}

/// Attr::index marks the updates that this rule makes, none of whose elements is -0.
bool is_added_in_place(const Instruction& in) {
  return in.op == Op::dynamic_update_slice && !in.attributes.list(Attr::index).empty();
}

/// Returns a box outside which `id` holds no -0. The search goes through at most `depth` additions.
Box negative_zeros(const Builder& b, Id id, int depth) {
  const Ints& dims = b.shape(id).dims;
  if (is_integer(b.shape(id).element) || is_added_in_place(b[id])) return {dims, dims};
  if (std::optional<Box> window = window_of_zero_pad(b, id)) return std::move(*window);
  Box box{Ints(dims.size()), dims};
  if (b[id].op != Op::add || depth == 0) return box;
  for (const Id term : b[id].operands) {
    const Box own = negative_zeros(b, term, depth - 1);
    for (size_t d = 0; d < dims.size(); ++d) {
      box.starts[d] = std::max(box.starts[d], own.starts[d]);
      box.limits[d] = std::min(box.limits[d], own.limits[d]);
    }
  }
  return box;
}

}  // namespace

std::optional<Id> add_pad_in_place(Builder& b, const Instruction& add) {
  constexpr int kDeepest = 3;
  /// A sum of pads that fill much of the array is as quick in one fused pass.
  constexpr int64_t kFewestWindows = 4;
  if (info(add.shape->element).signs == Signs::positive) return std::nullopt;  // It has no zero.
  for (const int side : {1, 0}) {
    const Id pad = add.operands[side], total = add.operands[1 - side];
    const std::optional<Box> window = window_of_zero_pad(b, pad);
    if (!window) continue;
    const Id term = b[pad].operands[0];
    if (b.shape(term).elements() * kFewestWindows > add.shape->elements() ||
        !negative_zeros(b, total, kDeepest).is_empty()) {
      continue;
    }
    const Id old = b.slice(total, window->starts, window->limits);
    Ids operands = {total, b.elementwise(Op::add, {old, term})};
    for (const int64_t start : window->starts) {
      operands.push_back(b.splat(ElementType::s64, {}, static_cast<double>(start)));
    }
    return b.add({Op::dynamic_update_slice, add.shape, std::move(operands), {{Attr::index, {0}}}});
  }
  return std::nullopt;
}

}  // namespace hlod::passes
