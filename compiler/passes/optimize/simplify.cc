// The algebraic simplifier: a table of rewrites, each of which leaves every value unchanged. Floats
// have NaN, infinities and two zeros, so neither x + 0 nor x * 0 can be simplified.

#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rules.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Clamp does not count here, because its bounds may be scalars. The pass `expand` deals with it.
bool is_elementwise(const Builder& b, const Instruction& in) {
  return !in.operands.empty() && in.op != Op::clamp &&
         plan::is_elementwise(in, b.shape(in.operands[0]));
}

/// Returns the scalar that an array is a broadcast of, if there is one.
std::optional<Id> filler(const Builder& b, Id id) {
  if (b[id].op == Op::broadcast) id = b[id].operands[0];
  return b.shape(id).rank() == 0 ? std::optional(id) : std::nullopt;
}

/// Returns the real constant that an array is a broadcast of, if any. Large integers are rounded.
std::optional<double> uniform_value(const Builder& b, Id id) {
  const std::optional<Id> scalar = filler(b, id);
  if (!scalar || b[*scalar].op != Op::constant || is_complex(b.shape(id).element)) {
    return std::nullopt;
  }
  return plan::to_double(b.shape(id).element, b.module().literal(b[*scalar]));
}

bool is_filled_with(const Builder& b, Id id, double value) {
  const std::optional<double> found = uniform_value(b, id);
  return found && *found == value && std::signbit(*found) == std::signbit(value);
}

std::optional<Id> uniform_constant(Builder& b, const Instruction& in) {
  if (in.shape->rank() == 0 || in.shape->elements() == 0) return std::nullopt;
  const std::string_view bytes = b.module().literal(in);
  const size_t size = byte_size(in.shape->element);
  if (bytes.substr(size) != bytes.substr(0, bytes.size() - size)) return std::nullopt;
  return b.broadcast(b.constant(b.array(in.shape->element, {}), std::string(bytes.substr(0, size))),
                     in.shape->dims);
}

/// Only scalars are folded, so the cost is bounded and no broadcast is ever expanded.
std::optional<Id> fold_scalars(Builder& b, const Instruction& in) {
  if (!is_elementwise(b, in) || has(in.op, hlo::formula) || in.shape->rank() != 0)
    return std::nullopt;
  // The last bit of a function such as exp depends on the target, so it is left for run time.
  const std::optional<ScalarOp> op = info(in.op).scalar;
  if (op && is_transcendental(*op) && !is_integer(in.shape->element)) return std::nullopt;
  std::vector<const Instruction*> operands;
  for (const Id operand : in.operands) {
    if (b[operand].op != Op::constant || b.shape(operand).rank() != 0) return std::nullopt;
    operands.push_back(&b[operand]);
  }
  return b.constant(in.shape, plan::evaluate(b.module(), in, operands));
}

/// f(broadcast(x), broadcast(y)) is broadcast(f(x, y)), which does the work once.
std::optional<Id> sink_broadcasts(Builder& b, const Instruction& in) {
  if (!is_elementwise(b, in)) return std::nullopt;
  Ints mapped;
  for (const Id operand : in.operands) {
    if (b[operand].op != Op::broadcast) return std::nullopt;
    const Ints& own = b[operand].attributes.list(Attr::dimensions);
    if (b.shape(b[operand].operands[0]).dims != picked(b.shape(operand).dims, own) ||
        b.shape(operand).dims != in.shape->dims) {
      return std::nullopt;
    }
    if (!own.empty() && !mapped.empty() && own != mapped) return std::nullopt;
    if (!own.empty()) mapped = own;
  }
  const Ints dims = picked(in.shape->dims, mapped);
  if (!mapped.empty() && product(dims) == in.shape->elements()) return std::nullopt;
  Instruction small = in;
  small.shape = b.array(in.shape->element, dims);
  for (Id& operand : small.operands) {
    operand = b[operand].operands[0];
    if (b.shape(operand).rank() == 0) operand = b.broadcast(operand, dims);
  }
  return b.broadcast(b.add(std::move(small)), in.shape->dims, mapped);
}

std::optional<Id> view_of_uniform(Builder& b, const Instruction& in) {
  if (!has(in.op, hlo::view)) return std::nullopt;
  const std::optional<Id> scalar = filler(b, in.operands[0]);
  if (!scalar || (in.op == Op::broadcast && *scalar == in.operands[0] && in.shape->rank() > 0)) {
    return std::nullopt;
  }
  return b.broadcast(*scalar, in.shape->dims);
}

/// A broadcast, transpose or slice that moves no element is a reshape, which costs nothing.
std::optional<Id> view_in_order(Builder& b, const Instruction& in) {
  const Shape& operand = b.shape(in.operands[0]);
  if (operand.elements() != in.shape->elements() || operand.rank() == 0) return std::nullopt;
  const Ints& sizes = in.op == Op::transpose ? operand.dims : in.shape->dims;
  Ints moved = in.attributes.list(Attr::dimensions);
  std::erase_if(moved, [&](int64_t d) { return sizes[d] == 1; });
  if (!std::ranges::is_sorted(moved)) return std::nullopt;
  return b.reshape(in.operands[0], in.shape->dims);
}

std::optional<Id> merge_transposes(Builder& b, const Instruction& in) {
  const Instruction& inner = b[in.operands[0]];
  if (inner.op != Op::transpose) return std::nullopt;
  return b.transpose(inner.operands[0], picked(inner.attributes.list(Attr::dimensions),
                                               in.attributes.list(Attr::dimensions)));
}

/// The transpose of the product x y is the product of the transposes, y' x'. The gradients of
/// weights have this form.
std::optional<Id> transpose_of_dot(Builder& b, const Instruction& in) {
  const Instruction dot = b[in.operands[0]];
  if (dot.op != Op::dot) return std::nullopt;
  const hlo::Attributes& old = dot.attributes;
  const int64_t batch = std::ssize(old.list(Attr::lhs_batch));
  const int64_t left =
      b.shape(dot.operands[0]).rank() - batch - std::ssize(old.list(Attr::lhs_contracting));
  const int64_t right = dot.shape->rank() - batch - left;
  if (in.attributes.list(Attr::dimensions) !=
      joined({counting(batch), counting(right, batch + left), counting(left, batch)})) {
    return std::nullopt;
  }
  return b.add({Op::dot,
                in.shape,
                {dot.operands[1], dot.operands[0]},
                {{Attr::lhs_batch, old.list(Attr::rhs_batch)},
                 {Attr::rhs_batch, old.list(Attr::lhs_batch)},
                 {Attr::lhs_contracting, old.list(Attr::rhs_contracting)},
                 {Attr::rhs_contracting, old.list(Attr::lhs_contracting)}}});
}

std::optional<Id> same_type(Builder& b, const Instruction& in) {
  return &b.shape(in.operands[0]) == in.shape ? std::optional(in.operands[0]) : std::nullopt;
}

std::optional<double> neutral_operand(Op op, ElementType type) {
  switch (op) {
    case Op::add: return is_float(type) ? -0.0 : 0.0;
    case Op::subtract:
    case Op::bit_or:
    case Op::bit_xor: return 0;
    case Op::multiply:
    case Op::divide:
    case Op::power: return 1;
    case Op::maximum: return -kInfinity;
    case Op::minimum: return kInfinity;
    case Op::bit_and: return type == ElementType::pred ? 1 : -1;
    default: return std::nullopt;
  }
}

std::optional<Id> drop_neutral_operand(Builder& b, const Instruction& in) {
  const std::optional<double> neutral = neutral_operand(in.op, in.shape->element);
  if (!neutral) return std::nullopt;
  if (is_filled_with(b, in.operands[1], *neutral)) return in.operands[0];
  if (has(in.op, hlo::commutative) && is_filled_with(b, in.operands[0], *neutral)) {
    return in.operands[1];
  }
  return std::nullopt;
}

/// Multiplying by the reciprocal is exact, as long as that is a normal number in every float type.
std::optional<Id> divide_by_power_of_two(Builder& b, const Instruction& in) {
  const ElementType type = in.shape->element;
  const std::optional<double> divisor = uniform_value(b, in.operands[1]);
  if (!divisor || !is_float(type) || !std::isnormal(*divisor)) return std::nullopt;
  const int exponent = std::ilogb(*divisor);
  if (std::abs(*divisor) != std::ldexp(1, exponent) || info(type).bits < 16 ||
      std::abs(exponent) >= info(type).exponent_bias) {
    return std::nullopt;
  }
  return b.elementwise(Op::multiply, {in.operands[0], b.splat(type, in.shape->dims, 1 / *divisor)});
}

std::optional<Id> square(Builder& b, const Instruction& in) {
  if (!is_filled_with(b, in.operands[1], 2)) return std::nullopt;
  return b.elementwise(Op::multiply, {in.operands[0], in.operands[0]});
}

std::optional<Id> cube(Builder& b, const Instruction& in) {
  const bool rounds_finely = info(in.shape->element).bits >= 32;
  if (!rounds_finely || !is_filled_with(b, in.operands[1], 3)) return std::nullopt;
  const Id x = in.operands[0];
  return b.elementwise(Op::multiply, {b.elementwise(Op::multiply, {x, x}), x});
}

/// PyTorch writes a top-k as a sort of values with their indices, followed by a slice of the start.
std::optional<Id> start_of_sort(Builder& b, const Instruction& in) {
  const Instruction part = b[in.operands[0]];
  if (part.op != Op::get_tuple_element || b[part.operands[0]].op != Op::sort) return std::nullopt;
  const Instruction sort = b[part.operands[0]];
  const Shape& keys = b.shape(sort.operands[0]);
  const int64_t last = keys.rank() - 1, k = in.shape->dims[last];
  Ints first_k = keys.dims;
  first_k[last] = k;
  const Instruction& positions = b[sort.operands.back()];
  if (sort.operands.size() != 2 || sort.attributes.number(Attr::dimensions) != last ||
      positions.op != Op::iota || positions.attributes.number(Attr::index) != last ||
      positions.shape->element != ElementType::s32 || in.shape->dims != first_k ||
      in.attributes.list(Attr::slice_limits) != first_k || k * 16 > keys.dims[last]) {
    return std::nullopt;
  }
  const hlo::Computation& order = b.module().computations[sort.calls[0]];
  const Instruction& test = order[order[order.root].operands[0]];
  const auto direction = static_cast<hlo::Direction>(test.attributes.number(Attr::direction));
  if (test.op != Op::compare || test.operands != Ids{order.parameters[0], order.parameters[1]} ||
      (direction != hlo::Direction::gt && direction != hlo::Direction::lt) ||
      !(is_integer(keys.element) || test.attributes.number(Attr::total_order) != 0)) {
    return std::nullopt;
  }
  const Shape* both =
      b.module().shapes.tuple({b.array(keys.element, first_k), b.array(ElementType::s32, first_k)});
  const Id best = b.add({Op::topk,
                         both,
                         {sort.operands[0]},
                         {{Attr::k, {k}}, {Attr::largest, {direction == hlo::Direction::gt}}}});
  return b.element(best, part.attributes.number(Attr::index));
}

/// A reduction cannot fuse into its users. JAX checks a gather's indices with one over each index
/// vector, which mostly has one component.
std::optional<Id> reduce_one_term(Builder& b, const Instruction& in) {
  if (in.operands.size() != 2 || b.shape(in.operands[0]).elements() != in.shape->elements() ||
      b.shape(in.operands[0]).element != in.shape->element) {
    return std::nullopt;
  }
  const std::optional<Op> op = plan::as_plain_op(b.module().computations[in.calls[0]]);
  if (!op) return std::nullopt;
  const Id initial = b.broadcast(b.convert(in.operands[1], in.shape->element), in.shape->dims);
  return b.elementwise(*op, {initial, b.reshape(in.operands[0], in.shape->dims)});
}

std::optional<Id> known_select(Builder& b, const Instruction& in) {
  if (in.operands[1] == in.operands[2]) return in.operands[1];
  const std::optional<double> condition = uniform_value(b, in.operands[0]);
  if (!condition) return std::nullopt;
  return in.operands[*condition != 0 ? 1 : 2];
}

/// `x.at[a:b, c:d].set(y)` is a scatter of one window, at a constant place within bounds.
std::optional<Id> scatter_of_one_window(Builder& b, const Instruction& in) {
  if (in.operands.size() != 3) return std::nullopt;
  const hlo::Computation& combine = b.module().computations[in.calls[0]];
  const Ints& index_map = in.attributes.list(Attr::index_map);
  const Shape& indices = b.shape(in.operands[1]);
  if (combine[combine.root].operands[0] != combine.parameters[1] || indices.rank() > 1 ||
      in.attributes.number(Attr::index_vector_dim) != 0 ||
      b.shape(in.operands[2]).element != in.shape->element) {
    return std::nullopt;
  }
  Ints window = b.shape(in.operands[2]).dims;
  for (const int64_t dim : in.attributes.list(Attr::collapsed_dims)) {
    window.insert(window.begin() + dim, 1);
  }
  Ids operands(2 + window.size(), b.splat(ElementType::s64, {}, 0));
  for (size_t i = 0; i < index_map.size(); ++i) {
    const Instruction& vector = b[in.operands[1]];
    std::optional<double> start = uniform_value(b, in.operands[1]);
    if (vector.op == Op::concatenate && vector.operands.size() == index_map.size() &&
        std::ranges::all_of(vector.operands,
                            [&](Id part) { return b.shape(part).elements() == 1; })) {
      start = uniform_value(b, vector.operands[i]);
    } else if (vector.op == Op::constant) {
      const size_t size = byte_size(indices.element);
      start = plan::to_double(indices.element, b.module().literal(vector).substr(i * size, size));
    }
    const int64_t dim = index_map[i];
    if (!start || *start < 0 || *start > static_cast<double>(in.shape->dims[dim] - window[dim])) {
      return std::nullopt;
    }
    operands[2 + dim] = b.splat(ElementType::s64, {}, *start);
  }
  operands[0] = in.operands[0];
  operands[1] = b.reshape(in.operands[2], window);
  return b.add({Op::dynamic_update_slice, in.shape, std::move(operands)});
}

constexpr Rule kSimplifications[] = {
    {"empty-arrays", std::nullopt, drop_empty_arrays},
    {"uniform-constant", Op::constant, uniform_constant},
    {"same-type", Op::convert, same_type},
    {"same-bits", Op::bitcast_convert, same_type},
    {"fold-scalars", std::nullopt, fold_scalars},
    {"neutral-operand", std::nullopt, drop_neutral_operand},
    {"known-select", Op::select, known_select},
    {"select-of-update", Op::select, select_of_update},
    {"branch-to-update", Op::conditional, branch_to_update},
    {"masked-rows", Op::while_loop, update_masked_rows},
    {"reduce-one-term", Op::reduce, reduce_one_term},
    {"reduce-in-blocks", Op::reduce, reduce_in_blocks},
    {"roll", Op::concatenate, roll_as_gather},
    {"sink-broadcasts", std::nullopt, sink_broadcasts},
    {"divide-by-power-of-two", Op::divide, divide_by_power_of_two},
    {"square", Op::power, square},
    {"cube", Op::power, cube},
    {"view-of-uniform", std::nullopt, view_of_uniform},
    {"broadcast-in-order", Op::broadcast, view_in_order},
    {"transpose-in-order", Op::transpose, view_in_order},
    {"whole-slice", Op::slice, view_in_order},
    {"start-of-sort", Op::slice, start_of_sort},
    {"same-shape", Op::reshape, same_type},
    {"merge-transposes", Op::transpose, merge_transposes},
    {"transpose-of-dot", Op::transpose, transpose_of_dot},
    {"small-dot", Op::dot, spell_out_small_dot},
    {"foreign-storage", Op::foreign_call, expand_foreign_storage},
    {"add-pad-in-place", Op::add, add_pad_in_place},
    {"scatter-of-one-window", Op::scatter, scatter_of_one_window},
    {"scatter-of-few-windows", Op::scatter, scatter_of_few_windows},
};

}  // namespace

std::span<const Rule> simplifications() { return kSimplifications; }

void simplify(hlo::Module& module) { rewrite(module, kSimplifications); }

}  // namespace hlod::passes
