// HLO's ops, and the table in ops.cc that states each fact about an op once.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/abi/scalar_op.h"

namespace hlod::hlo {

// clang-format off
enum class Op : uint8_t {
  // Structure
  parameter, constant, tuple, get_tuple_element, call, fusion, while_loop, conditional,
  copy, opt_barrier, after_all, add_dependency, domain, custom_call, get_dimension_size,
  // Elementwise
  abs, negate, sign, bit_not, popcnt, count_leading_zeros, is_finite, floor, ceil,
  round_nearest_afz, round_nearest_even, real, imag, sqrt, rsqrt, cbrt, exponential,
  exponential_minus_one, log, log_plus_one, logistic, tanh, erf, sine, cosine, tan, asin, acos,
  sinh, cosh, asinh, acosh, atanh, convert, bitcast_convert, reduce_precision,
  add, subtract, multiply, mulhi, divide, remainder, maximum, minimum, power, atan2, complex,
  bit_and, bit_or, bit_xor, shift_left, shift_right_logical, shift_right_arithmetic, compare,
  select, clamp, fma, map,
  // Elementwise, and computed by formulas
  exp2, log2, atan, square, erfc, erf_inv, bessel_i1e, lgamma, digamma, polygamma, zeta, next_after,
  // Data movement
  iota, broadcast, reshape, transpose, slice, reverse, dynamic_slice, gather,
  concatenate, pad, dynamic_update_slice, scatter,
  // Many elements in, one out
  reduce, reduce_window, select_and_scatter, dot, ragged_dot, convolution, sort, topk,
  batch_norm_inference, batch_norm_training, batch_norm_grad,
  // Transforms and matrices
  fft, cholesky, triangular_solve,
  // Randomness
  rng, rng_bit_generator, rng_get_and_update_state, stochastic_convert,
  // Across replicas
  all_reduce, all_gather, reduce_scatter, all_to_all, collective_permute, collective_broadcast,
  replica_id, partition_id,
  // A custom call of a handler that the runtime finds by name
  foreign_call,
  // Only passes make these
  exchange, rng_state,
};
// clang-format on

enum Trait : uint8_t {
  elementwise = 1,  ///< Result element i depends only on element i of each operand.
  commutative = 2,
  view = 4,      ///< Each result element is an element of operand 0.
  internal = 8,  ///< No opcode in a module stands for it.
  formula = 16,  ///< It is elementwise, and the expand pass rewrites it as other elementwise ops.
};

struct Check;

/// One row of the table of ops.
struct OpInfo {
  static constexpr int kVariadic = -1;

  Op op;
  std::string_view name;
  int arity;
  int traits;
  /// Refuses an instruction whose operands, attributes or result shape are wrong.
  void (*shape_rule)(const Check&);
  /// The scalar op that computes one element of the result, if a single one does.
  std::optional<ScalarOp> scalar = std::nullopt;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);
std::optional<Op> op_named(std::string_view name);

inline bool has(Op op, Trait trait) { return (info(op).traits & trait) != 0; }

}  // namespace hlod::hlo
