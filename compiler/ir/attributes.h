// The attributes of an instruction, such as a transpose's permutation or a comparison's direction.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "runtime/abi/array_type.h"

namespace hlod::hlo {

/// Names an attribute. The value of every attribute is a list of integers, so that one piece of
/// code can hash, compare or print any of them.
// clang-format off
enum class Attr : uint8_t {
  /// A parameter's number, a tuple element's index, iota's dimension or batch-norm's feature index.
  /// The pass `flatten` also numbers the ops that draw random numbers with it.
  index,
  dimensions,  ///< broadcast, transpose, reverse, concatenate, reduce, sort, collectives
  slice_starts, slice_limits, slice_strides,
  slice_sizes,  ///< dynamic-slice, gather
  padding_low, padding_high,  ///< pad, and windows
  padding_interior,
  // An op with a window has all of these and both paddings, with an item for each dimension.
  window_size, window_stride, window_dilation, base_dilation, window_reversal,
  direction,    ///< A Direction.
  total_order,  ///< 1 where floats compare by TOTALORDER.
  lhs_contracting, rhs_contracting, lhs_batch, rhs_batch,
  lhs_ragged, rhs_group,  ///< ragged-dot
  input_dims,   ///< A convolution's (batch, spatial..., feature).
  kernel_dims,  ///< (spatial..., input feature, output feature)
  output_dims,  ///< (batch, spatial..., feature)
  feature_groups, batch_groups,
  /// The pass `products` sets these on a dot or a convolution. They are as in proto::Factors.
  terms, panel_columns,
  // Gather and scatter share these. Each comment has HLO's name for gather, then for scatter.
  window_dims,     ///< offset_dims; update_window_dims
  collapsed_dims,  ///< collapsed_slice_dims; inserted_window_dims
  index_map,       ///< start_index_map; scatter_dims_to_operand_dims
  operand_batching_dims, index_batching_dims, index_vector_dim,
  exponent_bits, mantissa_bits,
  k, largest,
  epsilon,  ///< The bits of an f32.
  literal,  ///< A constant's LiteralId.
  target,   ///< A custom call's place in custom_call_names().
  config,   ///< The numbers in a custom call's backend_config.
  foreign,  ///< All that there is to say of a foreign call. Use foreign_call.h to read it.
  fft_type, fft_length,
  lower, left_side, unit_diagonal, transpose,
  distribution, algorithm,
  group_members, group_sizes,  ///< Group after group. With none, one group holds every replica.
  source_targets,     ///< collective-permute's pairs, one after another.
  across_partitions,  ///< 1 where a collective has a channel. See IdKind for what that means.
  peers, chunks,      ///< An exchange's table, as in executable.proto.
  collective,         ///< The Op that an exchange is a part of. Only reports use it.
  device_ids,         ///< 1 where groups number devices. It is gone after passes/spmd.
};
// clang-format on

enum class Direction : uint8_t { eq, ne, lt, le, gt, ge };
// These enums are numbered as in XLA's protos.
enum class FftType : uint8_t { fft, ifft, rfft, irfft };
enum class Transpose : uint8_t { invalid, none, transpose, adjoint };
enum class Distribution : uint8_t { invalid, uniform, normal };
enum class RandomAlgorithm : uint8_t { unspecified, three_fry, philox };

/// An instruction's attributes. An attribute that is not set reads as an empty list.
class Attributes {
 public:
  using Entry = std::pair<Attr, Ints>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  const Ints& list(Attr attr) const;
  /// Returns the value of an attribute that is a single number, or 0 if it is not set.
  int64_t number(Attr attr) const;
  void set(Attr attr, Ints values);

  /// Returns the attributes that are set, in the order of Attr.
  const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Entry> entries_;
};

}  // namespace hlod::hlo
