#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Returns the shape that all operands must share.
const Shape& common_shape(const Check& c, Kinds kinds) {
  const Shape& first = c.array(0, kinds);
  for (int i = 1; i < c.operands(); ++i) c.operand_is(i, first.element, first.dims);
  return first;
}

}  // namespace

void same_of(const Check& c, Kinds kinds) { c.result_is(common_shape(c, kinds)); }

void real_part_of(const Check& c, Kinds kinds) {
  const Shape& x = c.array(0, kinds);
  c.result_is(component_type(x.element), x.dims);
}

void is_finite(const Check& c) { c.result_is(ElementType::pred, c.array(0, kFloat).dims); }

void convert(const Check& c) { c.result_is(c.result_array().element, c.array(0).dims); }

void bitcast_convert(const Check& c) {
  const ElementType from = c.array(0).element;
  const ElementType to = c.result_array().element;
  c.require(is_complex(from) == is_complex(to), "it cannot go between real and complex types");
  c.require((from == ElementType::pred) == (to == ElementType::pred),
            "it cannot go between pred and other types");
  const int from_bits = info(from).bits;
  const int to_bits = info(to).bits;
  c.require(from_bits % to_bits == 0 || to_bits % from_bits == 0,
            "one type's width must be a multiple of the other's");
  Ints dims = c.array(0).dims;
  if (from_bits > to_bits) dims.push_back(from_bits / to_bits);
  if (from_bits < to_bits) {
    c.require(!dims.empty() && dims.back() == to_bits / from_bits,
              "the operand's last dimension must hold exactly one element of the result");
    dims.pop_back();
  }
  c.result_is(to, dims);
}

void reduce_precision(const Check& c) {
  c.require(c.number(Attr::exponent_bits) >= 1, "exponent_bits must be positive");
  c.require(c.number(Attr::mantissa_bits) >= 0, "mantissa_bits cannot be negative");
  c.require(
      c.number(Attr::exponent_bits) <= INT32_MAX && c.number(Attr::mantissa_bits) <= INT32_MAX,
      "a number of bits is out of range");
  same_of(c, kFloat);
}

void complex(const Check& c) {
  const Shape& part = common_shape(c, kFloat);
  c.require(info(part.element).bits >= 32, "the parts must be f32 or f64");
  c.result_is(part.element == ElementType::f32 ? ElementType::c64 : ElementType::c128, part.dims);
}

void compare(const Check& c) {
  const auto direction = static_cast<Direction>(c.number(Attr::direction));
  const bool orders = direction != Direction::eq && direction != Direction::ne;
  c.result_is(ElementType::pred, common_shape(c, orders ? kOrdered : kAny).dims);
}

void select(const Check& c) {
  const Shape& x = c.array(1);
  c.operand_is(0, ElementType::pred, c.array(0).rank() == 0 ? IntSpan() : x.dims);
  c.operand_is(2, x.element, x.dims);
  c.result_is(x);
}

void clamp(const Check& c) {
  const Shape& x = c.array(1, kOrdered);
  for (const int bound : {0, 2}) {
    c.operand_is(bound, x.element, c.array(bound).rank() == 0 ? IntSpan() : x.dims);
  }
  c.result_is(x);
}

void map(const Check& c) {
  const ElementType element = c.result_array().element;
  c.scalar_callee_is(0, c.parallel_arrays(0, c.operands()), {element});
  c.result_is(element, c.array(0).dims);
}

}  // namespace hlod::hlo::rules
