// The operations that nests are made of.
#pragma once

#include <cstdint>

namespace hlod {

/// What a node of a loop nest computes. The numbers are part of the kernel interface.
// clang-format off
enum class ScalarOp : uint8_t {
  // Sources
  constant, load, index, accumulator,
  // One input
  convert, bitcast, abs, negate, sign, bit_not, popcount, count_leading_zeros, is_finite,
  floor, ceil, round_away, round_even, real, imag, sqrt, rsqrt, cbrt,
  exp, expm1, log, log1p, logistic, tanh, erf, sin, cos, tan, asin, acos, sinh, cosh,
  asinh, acosh, atanh,
  // Two inputs
  add, subtract, multiply, divide, remainder, maximum, minimum, power, atan2, complex,
  bit_and, bit_or, bit_xor, shift_left, shift_right_logical, shift_right_arithmetic,
  equal, not_equal, less, less_equal,
  // Three inputs
  select,
  multiply_add,        ///< a * b + c, fused only where the processor can fuse it.
  fused_multiply_add,  ///< a * b + c, rounded once on every target.
};
// clang-format on

inline constexpr int kScalarOps = static_cast<int>(ScalarOp::fused_multiply_add) + 1;

constexpr int arity(ScalarOp op) {
  return (op >= ScalarOp::convert) + (op >= ScalarOp::add) + (op >= ScalarOp::select);
}

constexpr bool is_comparison(ScalarOp op) {
  return op >= ScalarOp::equal && op <= ScalarOp::less_equal;
}

constexpr bool is_transcendental(ScalarOp op) {
  return (op >= ScalarOp::cbrt && op <= ScalarOp::atanh) || op == ScalarOp::power ||
         op == ScalarOp::atan2;
}

}  // namespace hlod
