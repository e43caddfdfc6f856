#pragma once

#include <optional>

#include "compiler/passes/builder.h"

// The rules that have files of their own.

namespace hlod::passes {

std::optional<Id> drop_empty_arrays(Builder& b, const Instruction& in);

std::optional<Id> expand_dot(Builder& b, const Instruction& dot);
// These take a dot in the one form that expand_dot leaves.
std::optional<Id> expand_complex_dot(Builder& b, const Instruction& dot);
std::optional<Id> expand_integer_dot(Builder& b, const Instruction& dot);
std::optional<Id> expand_convolution(Builder& b, const Instruction& convolution);

// These are rules of simplify.cc: they pay only where the result is fused.
std::optional<Id> spell_out_small_dot(Builder& b, const Instruction& dot);
std::optional<Id> scatter_of_few_windows(Builder& b, const Instruction& scatter);
std::optional<Id> add_pad_in_place(Builder& b, const Instruction& add);

/// A transpose that sink_transpose will move down past the ops that use it.
Id sinking_transpose(Builder& b, Id x, Ints order);
std::optional<Id> sink_transpose(Builder& b, const Instruction& in);
std::optional<Id> expand_features_last(Builder& b, const Instruction& select_and_scatter);

std::optional<Id> expand_batch_norm_inference(Builder& b, const Instruction& norm);
std::optional<Id> expand_batch_norm_training(Builder& b, const Instruction& norm);
std::optional<Id> expand_batch_norm_grad(Builder& b, const Instruction& norm);

std::optional<Id> expand_window_start(Builder& b, const Instruction& in);
std::optional<Id> expand_window_padding(Builder& b, const Instruction& in);
std::optional<Id> expand_whole_window(Builder& b, const Instruction& in);
std::optional<Id> hoist_invariants(Builder& b, const Instruction& loop);
std::optional<Id> expand_scan(Builder& b, const Instruction& reduce_window);

std::optional<Id> expand_nibble_bitcast(Builder& b, const Instruction& in);
std::optional<Id> expand_mulhi(Builder& b, const Instruction& in);

std::optional<Id> expand_fft(Builder& b, const Instruction& in);
std::optional<Id> expand_cholesky(Builder& b, const Instruction& in);
std::optional<Id> expand_triangular_solve(Builder& b, const Instruction& in);
std::optional<Id> expand_qr(Builder& b, const Instruction& in);
std::optional<Id> expand_householder_product(Builder& b, const Instruction& in);
std::optional<Id> expand_eigh(Builder& b, const Instruction& in);
std::optional<Id> expand_svd(Builder& b, const Instruction& in);

std::optional<Id> expand_rng(Builder& b, const Instruction& in);
std::optional<Id> expand_rng_bit_generator(Builder& b, const Instruction& in);
std::optional<Id> expand_rng_get_and_update_state(Builder& b, const Instruction& in);
std::optional<Id> expand_stochastic_convert(Builder& b, const Instruction& in);

std::optional<Id> expand_custom_call(Builder& b, const Instruction& in);

/// The result of an op with several, or with one.
template <class Make>
Id for_each_result(Builder& b, const Shape& shape, const Make& make) {
  if (shape.is_array()) return make(0, shape);
  Ids results;
  for (const Shape* member : shape.members) results.push_back(make(results.size(), *member));
  return b.tuple(std::move(results));
}

/// The results of applying a computation of scalars at each element of equal-sized arrays.
Ids apply_to_arrays(Builder& b, hlo::ComputationId computation, const Ids& arrays);

/// Applies a window's padding and base dilation to `x`, whose dimensions from `first` on it spans.
Id pad_for_window(Builder& b, Id x, Id value, const hlo::Attributes& window, int first);
bool pads_or_dilates(const hlo::Attributes& window);
void drop_padding(hlo::Attributes& window);

Id expand_shard(Builder& b, const Instruction& in);
Id expand_assemble(Builder& b, const Instruction& in);

}  // namespace hlod::passes
