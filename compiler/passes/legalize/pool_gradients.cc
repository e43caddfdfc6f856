// Spells out the gradient of a pool whose windows lie side by side, as in most small networks. Each
// element then belongs to one window, so two nests do the work of the general kernel.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"
#include "runtime/kernels/odometer.h"

namespace hlod::passes {

std::optional<Id> expand_tiled_select_and_scatter(Builder& b, const Instruction& in) {
  constexpr int64_t kMostTaps = 16;
  const Ints& window = in.attributes.list(Attr::window_size);
  const Ints &dims = in.shape->dims, &windows = b.shape(in.operands[1]).dims;
  if (window != in.attributes.list(Attr::window_stride) || pads_or_dilates(in.attributes) ||
      in.shape->elements() == 0 || product(windows) == 0 || product(window) > kMostTaps) {
    return std::nullopt;
  }

  // A tap is an element of a window. `chosen` has the number of the one that each window selects.
  const auto tap_at = [&](const Ints& starts) {
    Ints limits = starts;
    for (size_t d = 0; d < dims.size(); ++d) limits[d] += (windows[d] - 1) * window[d] + 1;
    return Term(b, b.add({Op::slice,
                          b.array(in.shape->element, windows),
                          {in.operands[0]},
                          {{Attr::slice_starts, starts},
                           {Attr::slice_limits, limits},
                           {Attr::slice_strides, window}}}));
  };
  Ints place(dims.size());
  Term best = tap_at(place), chosen(b, b.splat(ElementType::s32, windows, 0));
  for (int number = 1; advance(place.data(), window); ++number) {
    const Term offered = tap_at(place);
    const Term keeps(b, apply_to_arrays(b, in.calls[0], {best.id(), offered.id()})[0]);
    best = where(keeps, best, offered);
    chosen = where(keeps, chosen, number);
  }

  // Each dimension becomes two: the windows along it, and the taps of each.
  Ints split, of_windows, of_taps, covered, uncovered;
  for (size_t d = 0; d < dims.size(); ++d) {
    of_windows.push_back(std::ssize(split));
    of_taps.push_back(std::ssize(split) + 1);
    split.insert(split.end(), {windows[d], window[d]});
    covered.push_back(windows[d] * window[d]);
    uncovered.push_back(dims[d] - covered[d]);
  }
  const auto spread = [&](Id x, const Ints& mapped) {
    return Term(b, b.broadcast(x, split, mapped));
  };
  const auto whole = [&](const Term& x) {
    const Id joined = x.reshape(covered).id();
    if (covered == dims) return joined;
    return b.pad(joined, b.splat(x.type(), {}, 0), Ints(dims.size()), uncovered, Ints(dims.size()));
  };
  const Term numbers = Term::iota(b, ElementType::s32, Ints{product(window)}, 0).reshape(window);
  const Id is_chosen = whole(spread(chosen.id(), of_windows) == spread(numbers.id(), of_taps));
  const Id start = in.operands[2];
  const Id sum =
      apply_to_arrays(b, in.calls[1], {start, whole(spread(in.operands[1], of_windows))})[0];
  return b.elementwise(Op::select, {is_chosen, sum, start});
}

}  // namespace hlod::passes
