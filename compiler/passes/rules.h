#pragma once

// The rules that are defined outside the files of their tables, and the helpers that rules share.
// The tables are in legalize/expand.cc and optimize/simplify.cc.

#include <optional>

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// The type of Rule::apply.
using Rewrite = std::optional<Id>(Builder&, const Instruction&);

// The rules in legalize/, by file. formulas.h has the elementwise functions.
Rewrite expand_batch_norm_inference, expand_batch_norm_training, expand_batch_norm_grad;
Rewrite expand_foreign_storage;
Rewrite expand_sub_byte_bitcast, expand_mulhi, expand_next_after;
Rewrite expand_custom_call;
Rewrite drop_empty_arrays;
Rewrite expand_fft, expand_cholesky, expand_triangular_solve, expand_qr, expand_householder_product,
    expand_eigh, expand_svd;
Rewrite expand_dot, expand_complex_dot, expand_integer_dot, expand_convolution, spell_out_small_dot;
Rewrite expand_tiled_select_and_scatter;
Rewrite expand_ragged_dot;
Rewrite expand_rng, expand_rng_bit_generator, expand_rng_get_and_update_state,
    expand_stochastic_convert;
Rewrite expand_scan;
Rewrite expand_window_start, expand_window_padding, expand_whole_window;

// The rules in optimize/, by file.
Rewrite scatter_of_few_windows;
Rewrite reduce_in_blocks;
Rewrite hoist_invariants;
Rewrite roll_as_gather;
Rewrite update_masked_rows;
Rewrite select_of_update, branch_to_update;
Rewrite sink_transpose, expand_features_last;
Rewrite add_pad_in_place;

/// Adds a transpose that sink_transpose will move down past the ops that use it.
Id sinking_transpose(Builder& b, Id x, Ints order);

/// Builds the replacement for an op of this shape, by calling make(number, shape) for each array
/// that the op returns.
template <class Make>
Id for_each_result(Builder& b, const Shape& shape, const Make& make) {
  if (shape.is_array()) return make(0, shape);
  Ids results;
  for (const Shape* member : shape.members) results.push_back(make(results.size(), *member));
  return b.tuple(std::move(results));
}

/// Applies a computation on scalars at each element of some arrays of equal dimensions.
Ids apply_to_arrays(Builder& b, hlo::ComputationId computation, const Ids& arrays);

/// Marks the instructions of a loop's body that have the same value in every iteration, and are
/// safe to run earlier.
std::vector<bool> find_invariants(const hlo::Computation& body);

/// Whether each element of a canonical dot's factors is used often enough to repay converting it.
bool has_reuse(const Builder& b, const Instruction& dot);

/// The type in which a dot or a convolution makes and sums its products.
ElementType working_type(const Builder& b, const Instruction& in);

/// Returns the inclusive prefix sums of `x` along `dim`.
Id running_sums(Builder& b, Id x, int64_t dim);

/// Applies a window's padding and base dilation to `x`. The window spans the dimensions from
/// `first` on.
Id pad_for_window(Builder& b, Id x, Id value, const hlo::Attributes& window, int first);
bool pads_or_dilates(const hlo::Attributes& window);
void drop_padding(hlo::Attributes& window);

// These expand the custom calls that cut an array into tiles, and that put it together again.
Id expand_shard(Builder& b, const Instruction& in);
Id expand_assemble(Builder& b, const Instruction& in);

}  // namespace hlod::passes
