#include "compiler/plan/fusion/scalar_lowering.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/abi/float_mode.h"
#include "runtime/kernels/library.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

using hlo::Attr;
using hlo::Direction;
using hlo::Op;

/// An unsigned integer that orders as the float does in IEEE's total order.
NodeId total_order_rank(NestBuilder& b, NodeId x) {
  const int bits = 8 * byte_size(b.type(x));
  NodeId raw = b.bitcast(x, unsigned_of_size(bits / 8));
  if (sign_mask(b.type(x)) == 0) return raw;
  if (is_sub_byte(b.type(x))) {
    raw = b.apply_with(ScalarOp::shift_left, raw, bits - info(b.type(x)).bits);
  }
  const NodeId if_negative = b.apply_with(ScalarOp::shift_right_arithmetic, raw, bits - 1);
  const NodeId flips = b.apply_with(ScalarOp::bit_or, if_negative, uint64_t{1} << (bits - 1));
  const NodeId rank = b.apply(ScalarOp::bit_xor, raw, flips);
  if (info(b.type(x)).specials != Specials::nan_is_minus_zero) return rank;
  // The only NaN has the bits of -0, but like any negative NaN it comes first. So the ranks of the
  // negative half move up by one, and that of the NaN wraps round to zero.
  const NodeId moved = b.apply(ScalarOp::subtract, rank, if_negative);
  const NodeId top_bit = b.apply_with(ScalarOp::bit_and, if_negative, uint64_t{1} << (bits - 1));
  return b.apply(ScalarOp::bit_and, moved, b.apply(ScalarOp::bit_not, top_bit));
}

NodeId lower_compare(NestBuilder& b, const hlo::Attributes& attributes, NodeId x, NodeId y) {
  const bool total = attributes.number(Attr::total_order) != 0 && is_float(b.type(x));
  x = total ? total_order_rank(b, x) : b.widen(x);
  y = total ? total_order_rank(b, y) : b.widen(y);
  switch (static_cast<Direction>(attributes.number(Attr::direction))) {
    case Direction::eq: return b.apply(ScalarOp::equal, x, y);
    case Direction::ne: return b.apply(ScalarOp::not_equal, x, y);
    case Direction::lt: return b.apply(ScalarOp::less, x, y);
    case Direction::le: return b.apply(ScalarOp::less_equal, x, y);
    case Direction::gt: return b.apply(ScalarOp::less, y, x);
    case Direction::ge: break;
  }
  return b.apply(ScalarOp::less_equal, y, x);
}

/// Rounds the mantissa to nearest even, then takes what the exponent cannot hold to 0 or infinity.
NodeId lower_reduce_precision(NestBuilder& b, const hlo::Attributes& attributes, NodeId narrow) {
  const TypeInfo& own = info(b.type(narrow));
  const NodeId x = b.widen(narrow);
  const TypeInfo& format = info(b.type(x));
  const int64_t exponent_bits = attributes.number(Attr::exponent_bits);
  const int64_t dropped = format.mantissa_bits - attributes.number(Attr::mantissa_bits);
  const uint64_t sign_bit = uint64_t{1} << (format.bits - 1);
  const uint64_t exponent_mask = sign_bit - (uint64_t{1} << format.mantissa_bits);

  NodeId bits = b.bitcast(x, unsigned_of_size(format.bits / 8));
  if (dropped > 0) {
    const uint64_t last_kept = uint64_t{1} << dropped;
    const NodeId odd = b.apply_with(ScalarOp::bit_and,
                                    b.apply_with(ScalarOp::shift_right_logical, bits, dropped), 1);
    bits = b.apply(ScalarOp::add, bits, b.apply_with(ScalarOp::add, odd, last_kept / 2 - 1));
    bits = b.apply_with(ScalarOp::bit_and, bits, ~(last_kept - 1));
  }
  if (exponent_bits < own.bits - own.mantissa_bits - (own.signs == Signs::both ? 1 : 0)) {
    const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
    const NodeId exponent = b.apply_with(ScalarOp::bit_and, bits, exponent_mask);
    const auto at_most = [&](int64_t limit) {
      return b.apply_with(ScalarOp::less_equal, exponent,
                          (format.exponent_bias + limit) << format.mantissa_bits);
    };
    const NodeId zero = b.apply_with(ScalarOp::bit_and, bits, sign_bit);
    const NodeId infinity = b.apply_with(ScalarOp::bit_or, zero, exponent_mask);
    bits = b.apply(ScalarOp::select, at_most(bias), bits, infinity);
    bits = b.apply(ScalarOp::select, at_most(-bias), zero, bits);
  }
  const NodeId is_number = b.apply(ScalarOp::equal, x, x);
  return b.convert(b.apply(ScalarOp::select, is_number, b.bitcast(bits, format.type), x), own.type);
}

NodeId lower_arithmetic(NestBuilder& b, ScalarOp op, std::span<const NodeId> operands) {
  const ElementType stored = b.type(operands[0]);
  NodeId x = b.widen(operands[0]);
  const ElementType type = b.type(x);
  if (is_integer(stored) && is_sub_byte(stored)) {
    const int unused = 8 - info(stored).bits;
    // These ops see the bits themselves, so the sign extension must be masked off.
    if (op == ScalarOp::shift_right_logical || op == ScalarOp::popcount) {
      x = b.apply_with(ScalarOp::bit_and, x, value_mask(stored));
    } else if (op == ScalarOp::count_leading_zeros) {
      x = b.apply_with(ScalarOp::bit_or, b.apply_with(ScalarOp::shift_left, x, unused),
                       (1 << unused) - 1);
    } else if (op == ScalarOp::shift_right_arithmetic) {
      x = b.apply_with(op, b.apply_with(ScalarOp::shift_left, x, unused), unused);
    }
  }
  if (op == ScalarOp::real && !is_complex(type)) return x;
  if (op == ScalarOp::imag && !is_complex(type)) return b.bits(type, 0);
  if (op == ScalarOp::bit_not && type == ElementType::pred) {
    return b.apply_with(ScalarOp::bit_xor, x, 1);
  }
  const NodeId y = operands.size() > 1 ? b.widen(operands[1]) : 0;
  return b.apply(scalar_op_for(op, type), x, y, operands.size() > 2 ? b.widen(operands[2]) : 0);
}

/// The bytes of a node that depends on constants alone.
std::string value_of(NestBuilder& b, NodeId node) {
  const size_t bytes = byte_size(b.type(node));
  b.nest().stores.push_back({node, b.address({})});
  alignas(16) char result[16];
  void* const buffers[] = {result};
  const FlushDenormals mode;
  // Every host runs the portable code, so a constant does not depend on where it was folded.
  make_interpreter(b.finish(), Isa::portable)->run(buffers, 0, 1);
  return {result, bytes};
}

}  // namespace

bool is_elementwise(const hlo::Instruction& instruction, const hlo::Shape& first_operand) {
  return has(instruction.op, hlo::elementwise) ||
         (instruction.op == Op::bitcast_convert && instruction.shape->dims == first_operand.dims);
}

ScalarOp scalar_op_for(ScalarOp op, ElementType type) {
  if (type != ElementType::pred) return op;
  if (op == ScalarOp::add || op == ScalarOp::maximum) return ScalarOp::bit_or;
  if (op == ScalarOp::multiply || op == ScalarOp::minimum) return ScalarOp::bit_and;
  return op;
}

NodeId lower_elementwise(NestBuilder& b, const hlo::Instruction& instruction,
                         std::span<const NodeId> x) {
  const ElementType result = instruction.shape->element;
  switch (instruction.op) {
    case Op::convert: return b.convert(x[0], result);
    case Op::bitcast_convert:
      return result == ElementType::pred
                 ? b.convert(b.bitcast(x[0], ElementType::u8), result)
                 : b.bitcast(
                       b.type(x[0]) == ElementType::pred ? b.convert(x[0], ElementType::u8) : x[0],
                       result);
    case Op::select: return b.apply(ScalarOp::select, x[0], x[1], x[2]);
    case Op::compare: return lower_compare(b, instruction.attributes, x[0], x[1]);
    case Op::reduce_precision: return lower_reduce_precision(b, instruction.attributes, x[0]);
    default: break;
  }
  const std::optional<ScalarOp> op = info(instruction.op).scalar;
  if (!op) fail(Fault::internal, "{} was not expanded", info(instruction.op).name);
  return b.convert(lower_arithmetic(b, *op, x), result);
}

const hlo::Instruction* first_non_scalar(const hlo::Computation& computation) {
  for (hlo::Id id = 0; id < computation.size(); ++id) {
    const hlo::Instruction& in = computation[id];
    const bool is_scalar =
        in.shape->is_array() && in.shape->elements() == 1 &&
        (in.op == Op::parameter || in.op == Op::constant || has(in.op, hlo::view) ||
         has(in.op, hlo::elementwise) || in.op == Op::bitcast_convert);
    if (!is_scalar && id != computation.root) return &in;
  }
  return nullptr;
}

void require_scalar(const hlo::Module& module, const hlo::Computation& computation) {
  if (const hlo::Instruction* in = first_non_scalar(computation)) {
    refuse("{}: {} of {} is not supported in a computation that is applied to single elements",
           describe(module, *in), info(in->op).name, to_string(*in->shape));
  }
}

std::vector<NodeId> lower_application(NestBuilder& b, const hlo::Module& module,
                                      const hlo::Computation& computation,
                                      std::span<const NodeId> arguments) {
  require_scalar(module, computation);
  std::vector<NodeId> values(computation.size()), operands;
  for (hlo::Id id = 0; id <= computation.root; ++id) {
    const hlo::Instruction& in = computation[id];
    operands.clear();
    for (const hlo::Id operand : in.operands) operands.push_back(values[operand]);
    if (in.op == Op::parameter) {
      values[id] = b.convert(arguments[in.attributes.number(Attr::index)], in.shape->element);
    } else if (in.op == Op::constant) {
      values[id] = b.literal(in.shape->element, module.literal(in));
    } else if (has(in.op, hlo::view)) {
      values[id] = operands[0];
    } else if (id != computation.root) {
      values[id] = lower_elementwise(b, in, operands);
    }
  }
  // The results overwrite the arguments one by one, so a result that is just an argument must be
  // copied first.
  for (NodeId& result : operands) {
    if (operands.size() > 1 && arity(b[result].op) == 0) result = b.copy(result, b.type(result));
  }
  return operands;
}

Nest lower_function(const hlo::Module& module, const hlo::Computation& computation) {
  NestBuilder b;
  std::vector<NodeId> arguments;
  for (const hlo::Id parameter : computation.parameters) {
    const int number = static_cast<int>(arguments.size());
    arguments.push_back(b.load(computation[parameter].shape->element, {.buffer = number}));
  }
  for (const NodeId result : lower_application(b, module, computation, arguments)) {
    b.nest().stores.push_back({result, b.address({})});
  }
  return b.finish();
}

std::optional<Op> as_plain_op(const hlo::Computation& computation) {
  const hlo::Ids& results = computation[computation.root].operands;
  if (results.size() != 1) return std::nullopt;
  const hlo::Instruction& only = computation[results[0]];
  const bool plain = has(only.op, hlo::commutative) &&
                     std::ranges::is_permutation(only.operands, computation.parameters);
  return plain ? std::optional(only.op) : std::nullopt;
}

std::optional<ScalarOp> as_fold_op(const hlo::Computation& computation) {
  const std::optional<Op> plain = as_plain_op(computation);
  const std::optional<ScalarOp> scalar = plain ? info(*plain).scalar : std::nullopt;
  if (!scalar) return std::nullopt;
  const TypeInfo& type = info(computation[computation.parameters[0]].shape->element);
  // A float in one byte rounds so coarsely that a total held in f32 would be quite another number.
  if (is_float(type.type) && type.bits <= 8) return std::nullopt;
  const ScalarOp op = scalar_op_for(*scalar, type.arithmetic);
  return identity_of(op, type.arithmetic) ? std::optional(op) : std::nullopt;
}

std::string evaluate(const hlo::Module& module, const hlo::Instruction& instruction,
                     std::span<const hlo::Instruction* const> constants) {
  NestBuilder b;
  std::vector<NodeId> operands;
  for (const hlo::Instruction* constant : constants) {
    operands.push_back(b.literal(constant->shape->element, module.literal(*constant)));
  }
  return value_of(b, lower_elementwise(b, instruction, operands));
}

std::string from_double(ElementType type, double value) {
  NestBuilder b;
  return value_of(b, b.convert(b.bits(ElementType::f64, std::bit_cast<uint64_t>(value)), type));
}

double to_double(ElementType type, std::string_view bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), byte_size(type));
  if (type == ElementType::f64) return std::bit_cast<double>(bits);
  if (type == ElementType::f32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_float(type)) return decode_small_float(type, bits);
  if (!is_signed(type)) return static_cast<double>(bits);
  const int unused = 64 - info(type).bits;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

}  // namespace hlod::plan
