// Removes the transposes between convolutions. The convolution kernel puts features last, so in an
// NCHW network a transpose follows each convolution, and its inverse precedes the next. These rules
// mark the first transpose, and move it down through the ops in between until the two cancel.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"

namespace hlod::passes {
namespace {

bool is_sinking(const Instruction& in) {
  return in.op == Op::transpose && !in.attributes.list(Attr::index).empty();
}

/// Each attribute of these ops has one item for each dimension, so it can simply be permuted.
bool works_by_dimension(Op op) {
  return op == Op::reduce_window || op == Op::select_and_scatter || op == Op::pad;
}

void permute_attributes(Instruction& in, const Ints& order) {
  const hlo::Attributes old = in.attributes;
  for (const auto& [attr, items] : old.entries())
    in.attributes.set(attr, picked(items, inverse(order)));
}

/// Whether a window would visit its elements in another order before the transpose. That order
/// decides which of two equal elements a select-and-scatter picks.
bool reorders_window(const Instruction& in, const Ints& order) {
  const Ints& sizes = in.attributes.list(Attr::window_size);
  Ints spanned;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] > 1) spanned.push_back(order[d]);
  }
  return !std::ranges::is_sorted(spanned);
}

/// Returns `x` as it would be before a transpose by `order`, if that takes no copy. It looks
/// through at most `budget` pads and elementwise ops.
std::optional<Id> untransposed(Builder& b, Id x, const Ints& order, int& budget) {
  Instruction in = b[x];
  const Ints dims = in.attributes.list(Attr::dimensions);
  if (in.shape->rank() == 0) return x;
  if (in.op == Op::transpose && dims == order) return in.operands[0];
  in.shape = b.array(in.shape->element, picked(in.shape->dims, inverse(order)));
  if (in.op == Op::broadcast) {
    return b.broadcast(in.operands[0], in.shape->dims, picked(order, dims));
  }
  if (in.op == Op::iota) {
    in.attributes.set(Attr::index, {order[in.attributes.number(Attr::index)]});
    return b.add(std::move(in));
  }
  if ((!has(in.op, hlo::elementwise) && in.op != Op::pad) || --budget < 0) return std::nullopt;
  if (in.op == Op::pad) permute_attributes(in, order);
  for (Id& operand : in.operands) {
    const std::optional<Id> before = untransposed(b, operand, order, budget);
    if (!before) return std::nullopt;
    operand = *before;
  }
  return b.add(std::move(in));
}

}  // namespace

Id sinking_transpose(Builder& b, Id x, Ints order) {
  if (std::ranges::is_sorted(order)) return x;
  const Shape* shape = b.array(b.shape(x).element, picked(b.shape(x).dims, order));
  return b.add(
      {Op::transpose, shape, {x}, {{Attr::dimensions, std::move(order)}, {Attr::index, {0}}}});
}

/// The kernel for select-and-scatter vectorises along the last dimensions that no window spans. If
/// those are short, this makes the longest such dimension the last.
std::optional<Id> expand_features_last(Builder& b, const Instruction& select_and_scatter) {
  constexpr int64_t kFewestLanes = 4;
  const Instruction& in = select_and_scatter;
  const Ints& dims = in.shape->dims;
  const auto lanes_along = [&](int64_t d) {
    const bool is_spanned = in.attributes.list(Attr::window_size)[d] != 1 ||
                            in.attributes.list(Attr::window_stride)[d] != 1 ||
                            in.attributes.list(Attr::padding_low)[d] != 0 ||
                            b.shape(in.operands[1]).dims[d] != dims[d];
    return is_spanned ? 0 : dims[d];
  };
  Ints order = counting(in.shape->rank());
  int64_t lanes = 1;
  for (int64_t d = in.shape->rank(); d-- > 0 && lanes_along(d) > 0;) lanes *= dims[d];
  if (order.empty() || lanes >= kFewestLanes) return std::nullopt;
  const auto longest = std::ranges::max_element(order, {}, lanes_along);
  if (lanes_along(*longest) < kFewestLanes) return std::nullopt;
  std::rotate(longest, longest + 1, order.end());

  Instruction moved = in;
  moved.operands[0] = sinking_transpose(b, b.transpose(in.operands[0], order), inverse(order));
  return b.add(std::move(moved));
}

std::optional<Id> sink_transpose(Builder& b, const Instruction& in) {
  const auto found = std::ranges::find_if(in.operands, [&](Id x) { return is_sinking(b[x]); });
  if (found == in.operands.end()) return std::nullopt;
  const Ints order = b[*found].attributes.list(Attr::dimensions);
  const Ints dims = picked(order, in.attributes.list(Attr::dimensions));
  if (in.op == Op::transpose) return b.transpose(b[*found].operands[0], dims);
  if (!has(in.op, hlo::elementwise) && !works_by_dimension(in.op) && in.op != Op::reduce &&
      in.op != Op::concatenate) {
    return std::nullopt;
  }
  if (reorders_window(in, order)) return std::nullopt;

  Instruction sunk = in;
  int budget = 16;
  for (Id& operand : sunk.operands) {
    const std::optional<Id> before = untransposed(b, operand, order, budget);
    // A select-and-scatter is worth a real transpose of its other operand, which is the smaller
    // one, because its kernel only vectorises with features last.
    if (!before && in.op != Op::select_and_scatter) return std::nullopt;
    operand = before ? *before : b.transpose(operand, inverse(order));
  }
  if (works_by_dimension(in.op)) {
    permute_attributes(sunk, order);
  } else {
    sunk.attributes.set(Attr::dimensions, dims);
  }
  Ints result_order;
  for (const int64_t dim : order) {
    if (in.op != Op::reduce) {
      result_order.push_back(dim);
    } else if (!contains(dims, dim)) {
      result_order.push_back(dim - std::ranges::count_if(dims, [&](int64_t d) { return d < dim; }));
    }
  }
  const auto sunk_shape = [&](const Shape* shape) {
    return b.array(shape->element, picked(shape->dims, inverse(result_order)));
  };
  std::vector<const Shape*> members;
  std::ranges::transform(in.shape->members, std::back_inserter(members), sunk_shape);
  const bool is_array = in.shape->is_array();
  sunk.shape = is_array ? sunk_shape(in.shape) : b.module().shapes.tuple(std::move(members));
  const Id all = b.add(std::move(sunk));
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) {
    return sinking_transpose(b, is_array ? all : b.element(all, i), result_order);
  });
}

}  // namespace hlod::passes
