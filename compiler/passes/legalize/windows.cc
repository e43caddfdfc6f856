// Reduces reduce-window to the form that a loop nest computes: a reduction over strided elements,
// with no padding or base dilation. scans.cc makes the only other form.

#include <algorithm>

#include "compiler/ir/running_window.h"
#include "compiler/passes/rules.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

/// Gives a reduce-window one more array, of true with false as its initial value, and a reducer
/// that skips the elements where that array is false.
Instruction with_mask(Builder& b, Instruction in) {
  const size_t arrays = in.operands.size() / 2;
  const hlo::Computation reducer = b.module().computations[in.calls[0]];
  Builder masked(b.module(), {});
  Ids arguments, flags;
  for (const Id parameter : reducer.parameters) {
    arguments.push_back(masked.parameter(reducer[parameter].shape));
    if (arguments.size() % arrays != 0) continue;
    flags.push_back(masked.parameter(b.array(ElementType::pred, {})));
  }
  Ids next = apply_to_arrays(masked, in.calls[0], arguments);
  for (size_t i = 0; i < arrays; ++i) {
    next[i] = masked.elementwise(Op::select, {flags[1], next[i], arguments[i]});
  }
  next.push_back(flags[0]);
  in.calls = {masked.finish(masked.tuple(std::move(next)))};

  const Id everywhere = b.splat(ElementType::pred, b.shape(in.operands[0]).dims, 1);
  in.operands.insert(in.operands.begin() + arrays, everywhere);
  in.operands.push_back(b.splat(ElementType::pred, {}, 0));
  auto results = in.shape->is_array() ? std::vector{in.shape} : in.shape->members;
  results.push_back(b.array(ElementType::pred, results[0]->dims));
  in.shape = b.module().shapes.tuple(std::move(results));
  return in;
}

}  // namespace

bool pads_or_dilates(const hlo::Attributes& window) {
  const auto all_are = [&](Attr attr, int64_t value) {
    return std::ranges::count(window.list(attr), value) == std::ssize(window.list(attr));
  };
  return !all_are(Attr::padding_low, 0) || !all_are(Attr::padding_high, 0) ||
         !all_are(Attr::base_dilation, 1);
}

Id pad_for_window(Builder& b, Id x, Id value, const hlo::Attributes& window, int first) {
  const int rank = b.shape(x).rank();
  Ints low(rank), high(rank), interior(rank);
  for (size_t d = 0; d < window.list(Attr::window_size).size(); ++d) {
    low[first + d] = window.list(Attr::padding_low)[d];
    high[first + d] = window.list(Attr::padding_high)[d];
    interior[first + d] = window.list(Attr::base_dilation)[d] - 1;
  }
  return b.pad(x, value, low, high, interior);
}

void drop_padding(hlo::Attributes& window) {
  const size_t rank = window.list(Attr::window_size).size();
  window.set(Attr::padding_low, Ints(rank, 0));
  window.set(Attr::padding_high, Ints(rank, 0));
  window.set(Attr::base_dilation, Ints(rank, 1));
}

/// Padding is filled with the initial value, but XLA counts that value only once. Where that
/// changes the result, this pads with the reducer's identity instead, and applies the initial value
/// at the end.
std::optional<Id> expand_window_start(Builder& b, const Instruction& in) {
  const std::optional<Op> op = plan::as_plain_op(b.module().computations[in.calls[0]]);
  if (!op || (op != Op::add && op != Op::multiply && op != Op::bit_xor) ||
      !pads_or_dilates(in.attributes)) {
    return std::nullopt;
  }
  const ElementType type = b.shape(in.operands[1]).element;
  const double neutral_value = op == Op::multiply ? 1 : -0.0;
  // An s1 has no 1, and an f8e8m0fnu no 0.
  if (!is_complex(type) &&
      plan::to_double(type, plan::from_double(type, neutral_value)) != neutral_value) {
    return std::nullopt;
  }
  const Id identity = b.splat(type, {}, neutral_value);
  if (in.operands[1] == identity || (op == Op::add && in.operands[1] == b.splat(type, {}, 0))) {
    return std::nullopt;
  }
  Instruction neutral = in;
  neutral.operands[1] = identity;
  const Id start = b.broadcast(b.convert(in.operands[1], in.shape->element), in.shape->dims);
  return b.elementwise(*op, {start, b.add(std::move(neutral))});
}

/// XLA skips padding. A plain reducer may see its initial value there instead, since that changes
/// nothing after expand_window_start. Any other is told which elements are padding.
std::optional<Id> expand_window_padding(Builder& b, const Instruction& in) {
  if (!pads_or_dilates(in.attributes) || hlo::as_running_window(in)) return std::nullopt;
  const bool is_plain = plan::as_plain_op(b.module().computations[in.calls[0]]).has_value();
  Instruction whole = is_plain ? in : with_mask(b, in);
  const size_t arrays = whole.operands.size() / 2;
  for (size_t i = 0; i < arrays; ++i) {
    whole.operands[i] =
        pad_for_window(b, whole.operands[i], whole.operands[arrays + i], in.attributes, 0);
  }
  drop_padding(whole.attributes);
  const Id all = b.add(std::move(whole));
  if (is_plain) return all;
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) { return b.element(all, i); });
}

/// A window that takes whole dimensions is a reduce, which fuses with its operand.
std::optional<Id> expand_whole_window(Builder& b, const Instruction& in) {
  if (!in.shape->is_array() || hlo::as_running_window(in)) return std::nullopt;
  const Ints& dims = b.shape(in.operands[0]).dims;
  Ints reduced, kept;
  for (int d = 0; d < std::ssize(dims); ++d) {
    if (in.attributes.list(Attr::window_size)[d] == dims[d]) {
      reduced.push_back(d);
    } else if (in.shape->dims[d] == dims[d]) {
      kept.push_back(dims[d]);
    } else {
      return std::nullopt;
    }
  }
  const Id total = b.add({Op::reduce,
                          b.array(in.shape->element, kept),
                          in.operands,
                          {{Attr::dimensions, std::move(reduced)}},
                          in.calls});
  return b.reshape(total, in.shape->dims);
}

}  // namespace hlod::passes
