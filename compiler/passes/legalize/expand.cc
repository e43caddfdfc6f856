// The expand pass: its table of rules, and the rules that are too small for files of their own. The
// first rule that matches an instruction replaces it.

#include <algorithm>

#include "compiler/passes/legalize/formulas.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rules.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

/// Broadcasts the scalar operands that clamp and select allow.
Ids with_scalars_broadcast(Builder& b, const Instruction& in) {
  Ids operands = in.operands;
  for (Id& operand : operands) {
    if (b.shape(operand).dims != in.shape->dims) operand = b.broadcast(operand, in.shape->dims);
  }
  return operands;
}

std::optional<Id> expand_clamp(Builder& b, const Instruction& in) {
  const Ids x = with_scalars_broadcast(b, in);
  return b.elementwise(Op::minimum, {b.elementwise(Op::maximum, {x[1], x[0]}), x[2]});
}

std::optional<Id> expand_scalar_select(Builder& b, const Instruction& in) {
  if (b.shape(in.operands[0]).dims == in.shape->dims) return std::nullopt;
  return b.elementwise(Op::select, with_scalars_broadcast(b, in));
}

std::optional<Id> expand_map(Builder& b, const Instruction& in) {
  return apply_to_arrays(b, in.calls[0], in.operands).front();
}

/// Negative padding becomes a slice of the operand.
std::optional<Id> expand_negative_padding(Builder& b, const Instruction& in) {
  Ints low = in.attributes.list(Attr::padding_low);
  Ints high = in.attributes.list(Attr::padding_high);
  const auto negative = [](int64_t amount) { return amount < 0; };
  if (std::ranges::none_of(low, negative) && std::ranges::none_of(high, negative)) {
    return std::nullopt;
  }
  const Ints& interior = in.attributes.list(Attr::padding_interior);
  Ints starts(low.size()), limits = b.shape(in.operands[0]).dims;
  for (size_t d = 0; d < low.size(); ++d) {
    const int64_t step = interior[d] + 1;
    const auto cut_by = [&](int64_t amount) { return amount < 0 ? (step - 1 - amount) / step : 0; };
    starts[d] = cut_by(low[d]);
    low[d] += starts[d] * step;
    limits[d] -= cut_by(high[d]);
    high[d] += cut_by(high[d]) * step;
    if (starts[d] >= limits[d]) return b.broadcast(in.operands[1], in.shape->dims);
  }
  return b.pad(b.slice(in.operands[0], starts, limits), in.operands[1], low, high, interior);
}

std::optional<Id> expand_scatter_indices(Builder& b, const Instruction& in) {
  Instruction wide = in;
  Id& indices = wide.operands[in.operands.size() / 2];
  const ElementType type = b.shape(indices).element;
  if (type == ElementType::s32 || type == ElementType::s64) return std::nullopt;
  indices = b.convert(indices, info(type).bits < 32 ? ElementType::s32 : ElementType::s64);
  return b.add(std::move(wide));
}

/// A sum in a narrow float stops growing after a few hundred terms. So a scatter that adds many
/// updates to few elements is done in f32. The kernel holds the longest sums in f64.
std::optional<Id> widen_scattered_sums(Builder& b, const Instruction& in) {
  constexpr int64_t kMostUpdates = 256, kFewestUpdatesEach = 8;
  const ElementType type = in.shape->element;
  if (!is_float(type) || info(type).arithmetic == type) return std::nullopt;
  const int64_t updates = b.shape(in.operands[2]).elements();
  if (updates <= kMostUpdates || updates / kFewestUpdatesEach < in.shape->elements() ||
      plan::as_plain_op(b.module().computations[in.calls[0]]) != Op::add) {
    return std::nullopt;
  }
  Instruction wide = in;
  wide.shape = b.array(ElementType::f32, in.shape->dims);
  wide.calls = {b.combiner(Op::add, ElementType::f32)};
  for (const int i : {0, 2}) wide.operands[i] = b.convert(in.operands[i], ElementType::f32);
  return b.convert(b.add(std::move(wide)), type);
}

/// The kernel accumulates into an array, so the scalar initial value is broadcast to make one.
std::optional<Id> expand_select_and_scatter(Builder& b, const Instruction& in) {
  if (b.shape(in.operands[2]).dims == in.shape->dims) return std::nullopt;
  Instruction whole = in;
  whole.operands[2] = b.broadcast(in.operands[2], in.shape->dims);
  return b.add(std::move(whole));
}

/// The top-k kernel suits a small k. For a large one, or for one-byte elements, this sorts instead.
std::optional<Id> expand_topk(Builder& b, const Instruction& in) {
  const Shape& input = b.shape(in.operands[0]);
  const int64_t k = in.attributes.number(Attr::k);
  if (info(input.element).bits >= 16 && input.dims.back() <= INT32_MAX &&
      (k <= 16 || k * 16 <= input.dims.back())) {
    return std::nullopt;
  }
  const ElementType index_type = in.shape->members[1]->element;
  const int64_t last = input.rank() - 1;

  Builder order(b.module(), {});
  const Id left = order.parameter(b.array(input.element, {}));
  const Id right = order.parameter(b.array(input.element, {}));
  order.parameter(b.array(index_type, {}));
  order.parameter(b.array(index_type, {}));
  const auto direction =
      in.attributes.number(Attr::largest) ? hlo::Direction::gt : hlo::Direction::lt;
  const Id before = order.add({Op::compare,
                               b.array(ElementType::pred, {}),
                               {left, right},
                               {{Attr::direction, {static_cast<int64_t>(direction)}},
                                {Attr::total_order, {is_float(input.element)}}}});

  const Id positions =
      b.add({Op::iota, b.array(index_type, input.dims), {}, {{Attr::index, {last}}}});
  const Id sorted = b.add({Op::sort,
                           b.module().shapes.tuple({&input, &b.shape(positions)}),
                           {in.operands[0], positions},
                           {{Attr::dimensions, {last}}},
                           {order.finish(order.tuple({before}))}});
  return for_each_result(b, *in.shape, [&](size_t i, const Shape& shape) {
    return b.slice(b.element(sorted, i), Ints(input.rank()), shape.dims);
  });
}

constexpr Rule kExpansions[] = {
    {"empty-arrays", std::nullopt, drop_empty_arrays},
    {"sink-transpose", std::nullopt, sink_transpose},
    {"clamp", Op::clamp, expand_clamp},
    {"scalar-select", Op::select, expand_scalar_select},
    {"map", Op::map, expand_map},
    {"negative-padding", Op::pad, expand_negative_padding},
    {"window-start", Op::reduce_window, expand_window_start},
    {"scan", Op::reduce_window, expand_scan},
    {"window-padding", Op::reduce_window, expand_window_padding},
    {"whole-window", Op::reduce_window, expand_whole_window},
    {"scatter-indices", Op::scatter, expand_scatter_indices},
    {"scattered-sums", Op::scatter, widen_scattered_sums},
    {"select-and-scatter", Op::select_and_scatter, expand_select_and_scatter},
    {"features-last", Op::select_and_scatter, expand_features_last},
    {"tiled-select-and-scatter", Op::select_and_scatter, expand_tiled_select_and_scatter},
    {"loop-invariants", Op::while_loop, hoist_invariants},
    {"topk", Op::topk, expand_topk},
    {"dot", Op::dot, expand_dot},
    {"complex-dot", Op::dot, expand_complex_dot},
    {"ragged-dot", Op::ragged_dot, expand_ragged_dot},
    {"convolution", Op::convolution, expand_convolution},
    {"batch-norm-inference", Op::batch_norm_inference, expand_batch_norm_inference},
    {"batch-norm-training", Op::batch_norm_training, expand_batch_norm_training},
    {"batch-norm-grad", Op::batch_norm_grad, expand_batch_norm_grad},
    {"sub-byte-bitcast", Op::bitcast_convert, expand_sub_byte_bitcast},
    {"mulhi", Op::mulhi, expand_mulhi},
    {"next-after", Op::next_after, expand_next_after},
    {"exp2", Op::exp2, formulas::unary<formulas::exp2>},
    {"log2", Op::log2, formulas::unary<formulas::log2>},
    {"atan", Op::atan, formulas::unary<formulas::atan>},
    {"square", Op::square, formulas::unary<formulas::square>},
    {"erfc", Op::erfc, formulas::unary<formulas::erfc>},
    {"erf-inv", Op::erf_inv, formulas::unary<formulas::erf_inv>},
    {"bessel-i1e", Op::bessel_i1e, formulas::unary<formulas::bessel_i1e>},
    {"lgamma", Op::lgamma, formulas::unary<formulas::lgamma>},
    {"digamma", Op::digamma, formulas::unary<formulas::digamma>},
    {"polygamma", Op::polygamma, formulas::binary<formulas::polygamma>},
    {"zeta", Op::zeta, formulas::binary<formulas::zeta>},
    {"fft", Op::fft, expand_fft},
    {"cholesky", Op::cholesky, expand_cholesky},
    {"triangular-solve", Op::triangular_solve, expand_triangular_solve},
    {"rng", Op::rng, expand_rng},
    {"rng-bit-generator", Op::rng_bit_generator, expand_rng_bit_generator},
    {"rng-get-and-update-state", Op::rng_get_and_update_state, expand_rng_get_and_update_state},
    {"stochastic-convert", Op::stochastic_convert, expand_stochastic_convert},
    {"custom-call", Op::custom_call, expand_custom_call},
    {"foreign-storage", Op::foreign_call, expand_foreign_storage},
};

}  // namespace

Ids apply_to_arrays(Builder& b, hlo::ComputationId computation, const Ids& arrays) {
  const hlo::Computation body = b.module().computations[computation];
  plan::require_scalar(b.module(), body);
  const Ints& dims = b.shape(arrays[0]).dims;
  Ids whole(body.size());
  for (Id id = 0;; ++id) {
    Instruction step = body[id];
    for (Id& operand : step.operands) operand = whole[operand];
    if (id == body.root) return step.operands;
    if (step.op == Op::parameter) {
      whole[id] = arrays[step.attributes.number(Attr::index)];
    } else if (step.op == Op::constant) {
      whole[id] = b.broadcast(b.reshape(b.add(std::move(step)), {}), dims);
    } else if (has(step.op, hlo::view)) {
      whole[id] = step.operands[0];
    } else {
      step.shape = b.array(step.shape->element, dims);
      whole[id] = b.add(std::move(step));
    }
  }
}

void expand(hlo::Module& module) { rewrite(module, kExpansions); }

}  // namespace hlod::passes
