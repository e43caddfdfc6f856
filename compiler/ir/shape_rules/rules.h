// The shape rules that the table of ops refers to. The verifier has checked an instruction's number
// of operands before it calls one.
#pragma once

#include "runtime/abi/element_type.h"

namespace hlod::hlo {
struct Check;
}

namespace hlod::hlo::rules {

/// A set of TypeKinds, with one bit for each.
using Kinds = unsigned;
constexpr Kinds only(TypeKind kind) { return 1U << static_cast<int>(kind); }

inline constexpr Kinds kPred = only(TypeKind::pred);
inline constexpr Kinds kSigned = only(TypeKind::signed_int);
inline constexpr Kinds kInteger = kSigned | only(TypeKind::unsigned_int);
inline constexpr Kinds kFloat = only(TypeKind::floating);
inline constexpr Kinds kComplex = only(TypeKind::complex);
inline constexpr Kinds kInexact = kFloat | kComplex;
inline constexpr Kinds kNumber = kInteger | kInexact;
inline constexpr Kinds kOrdered = kPred | kInteger | kFloat;
inline constexpr Kinds kAny = kPred | kNumber;

using Rule = void(const Check&);

// structure.cc
Rule parameter, constant, tuple, get_tuple_element, call, while_loop, conditional, identity,
    after_all, get_dimension_size;

// elementwise.cc
Rule is_finite, convert, bitcast_convert, reduce_precision, complex, compare, select, clamp, map;
void same_of(const Check& check, Kinds kinds);
void real_part_of(const Check& check, Kinds kinds);

/// The operands and the result have one shape.
template <Kinds kinds>
void same(const Check& check) {
  same_of(check, kinds);
}

/// The operand and the result have one shape, except that a complex operand gives a real result.
template <Kinds kinds>
void real_of(const Check& check) {
  real_part_of(check, kinds);
}

// movement.cc
Rule iota, broadcast, reshape, transpose, slice, reverse, dynamic_slice, dynamic_update_slice,
    concatenate, pad;

// indexing.cc
Rule gather, scatter;

// reduction.cc
Rule reduce, dot, ragged_dot, sort, topk, batch_norm_inference, batch_norm_training,
    batch_norm_grad;

// window.cc
Rule reduce_window, select_and_scatter, convolution;

// matrix.cc
Rule fft, cholesky, triangular_solve, cholesky_call, lu, tridiagonal_solve, qr, householder_product,
    eigh, svd;

// attention.cc
Rule attention, attention_backward;

// random.cc
Rule rng, rng_bit_generator, rng_get_and_update_state, rng_state, stochastic_convert;

// collective.cc
Rule all_reduce, all_gather, reduce_scatter, all_to_all, collective_permute, collective_broadcast,
    device_id, exchange;

// custom_call.cc
Rule custom_call, body_edge, top_k_call, arg_max, softmax, resize, tile_move, host_call,
    foreign_call;

}  // namespace hlod::hlo::rules
