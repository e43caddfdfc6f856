#include "compiler/ir/spelling.h"

#include <algorithm>
#include <vector>

#include "compiler/ir/custom_calls.h"

namespace hlod::hlo {
namespace {

struct OpSpelling {
  std::vector<Spelling> attributes;
  std::vector<std::string_view> callees;
};

std::vector<OpSpelling> make_table() {
  using A = Attr;
  using enum Syntax;
  std::vector<OpSpelling> table(all_ops().size());
  const auto spell = [&](std::initializer_list<Op> ops, std::initializer_list<Spelling> rows) {
    for (const Op op : ops) {
      std::vector<Spelling>& attributes = table[static_cast<int>(op)].attributes;
      attributes.insert(attributes.end(), rows);
    }
  };
  const auto calls = [&](std::initializer_list<Op> ops,
                         std::initializer_list<std::string_view> keys) {
    for (const Op op : ops) table[static_cast<int>(op)].callees = keys;
  };

  // clang-format off
  spell({Op::parameter},         {{A::index,       number, "",                    "parameter_number"}});
  spell({Op::get_tuple_element}, {{A::index,       number, "index",               "tuple_index"}});
  spell({Op::iota},              {{A::index,       number, "iota_dimension",      "dimensions"}});
  spell({Op::dynamic_slice},     {{A::slice_sizes, list,   "dynamic_slice_sizes", "dynamic_slice_sizes"}});
  spell({Op::broadcast, Op::transpose, Op::reverse, Op::concatenate, Op::reduce, Op::sort,
         Op::get_dimension_size, Op::all_gather, Op::reduce_scatter, Op::all_to_all}, {
      {A::dimensions,            list,    "dimensions",                   "dimensions"}});
  spell({Op::compare}, {
      {A::direction,             word,    "direction",                    "direction"},
      {A::total_order,           word,    "type",                         "comparison_type", 0}});
  spell({Op::reduce_precision}, {
      {A::exponent_bits,         number,  "exponent_bits",                "exponent_bits"},
      {A::mantissa_bits,         number,  "mantissa_bits",                "mantissa_bits"}});
  spell({Op::slice}, {
      {A::slice_starts,          slice,   "slice",                        "slice.start"},
      {A::slice_limits,          slice,   "slice",                        "slice.limit"},
      {A::slice_strides,         slice,   "slice",                        "slice.stride"}});
  spell({Op::pad}, {
      {A::padding_low,           padding, "padding",                      "padding.dims.low"},
      {A::padding_high,          padding, "padding",                      "padding.dims.high"},
      {A::padding_interior,      padding, "padding",                      "padding.dims.interior"}});
  spell({Op::gather}, {
      {A::window_dims,           list,    "offset_dims",                  "gather.window_dims"},
      {A::collapsed_dims,        list,    "collapsed_slice_dims",         "gather.collapsed_dims"},
      {A::index_map,             list,    "start_index_map",              "gather.index_map"},
      {A::operand_batching_dims, list,    "operand_batching_dims",        "gather.operand_batching_dims"},
      {A::index_batching_dims,   list,    "start_indices_batching_dims",  "gather.index_batching_dims"},
      {A::index_vector_dim,      number,  "index_vector_dim",             "gather.index_vector_dim"},
      {A::slice_sizes,           list,    "slice_sizes",                  "gather_slice_sizes"}});
  spell({Op::scatter}, {
      {A::window_dims,           list,    "update_window_dims",           "scatter.window_dims"},
      {A::collapsed_dims,        list,    "inserted_window_dims",         "scatter.collapsed_dims"},
      {A::index_map,             list,    "scatter_dims_to_operand_dims", "scatter.index_map"},
      {A::operand_batching_dims, list,    "input_batching_dims",          "scatter.operand_batching_dims"},
      {A::index_batching_dims,   list,    "scatter_indices_batching_dims", "scatter.index_batching_dims"},
      {A::index_vector_dim,      number,  "index_vector_dim",             "scatter.index_vector_dim"}});
  spell({Op::dot}, {
      {A::lhs_batch,             list,    "lhs_batch_dims",               "dot.lhs_batch"},
      {A::lhs_contracting,       list,    "lhs_contracting_dims",         "dot.lhs_contracting"},
      {A::rhs_batch,             list,    "rhs_batch_dims",               "dot.rhs_batch"},
      {A::rhs_contracting,       list,    "rhs_contracting_dims",         "dot.rhs_contracting"}});
  spell({Op::ragged_dot}, {
      {A::lhs_batch,             list,    "lhs_batch_dims",               "ragged_dot.dot.lhs_batch"},
      {A::lhs_contracting,       list,    "lhs_contracting_dims",         "ragged_dot.dot.lhs_contracting"},
      {A::rhs_batch,             list,    "rhs_batch_dims",               "ragged_dot.dot.rhs_batch"},
      {A::rhs_contracting,       list,    "rhs_contracting_dims",         "ragged_dot.dot.rhs_contracting"},
      {A::lhs_ragged,            list,    "lhs_ragged_dims",              "ragged_dot.lhs_ragged"},
      {A::rhs_group,             list,    "rhs_group_dims",               "ragged_dot.rhs_group"}});
  spell({Op::reduce_window, Op::select_and_scatter, Op::convolution}, {
      {A::window_size,           window,  "window",                       "window.dims.size"},
      {A::window_stride,         window,  "window",                       "window.dims.stride"},
      {A::padding_low,           window,  "window",                       "window.dims.low"},
      {A::padding_high,          window,  "window",                       "window.dims.high"},
      {A::base_dilation,         window,  "window",                       "window.dims.base_dilation"},
      {A::window_dilation,       window,  "window",                       "window.dims.window_dilation"},
      {A::window_reversal,       window,  "window",                       "window.dims.reversal"}});
  spell({Op::convolution}, {
      {A::input_dims,            labels,  "dim_labels", "convolution.input_batch input_spatial input_feature"},
      {A::kernel_dims,           labels,  "dim_labels", "convolution.kernel_spatial kernel_input kernel_output"},
      {A::output_dims,           labels,  "dim_labels", "convolution.output_batch output_spatial output_feature"},
      {A::feature_groups,        number,  "feature_group_count",          "feature_groups", 1},
      {A::batch_groups,          number,  "batch_group_count",            "batch_groups", 1}});
  spell({Op::topk}, {
      {A::k,                     number,  "k",                            "k"},
      {A::largest,               flag,    "largest",                      "largest", 1}});
  spell({Op::batch_norm_inference, Op::batch_norm_training, Op::batch_norm_grad}, {
      {A::epsilon,               real,    "epsilon",                      "epsilon"},
      {A::index,                 number,  "feature_index",                "feature_index"}});
  spell({Op::custom_call}, {
      {A::target,                word,    "custom_call_target",           "target"},
      {A::config,                config,  "backend_config",               "config"}});
  spell({Op::fft}, {
      {A::fft_type,              word,    "fft_type",                     "fft_type"},
      {A::fft_length,            list,    "fft_length",                   "fft_length"}});
  spell({Op::cholesky}, {
      {A::lower,                 flag,    "lower",                        "cholesky.lower", 0}});
  spell({Op::triangular_solve}, {
      {A::left_side,             flag,    "left_side",                    "solve.left_side", 0},
      {A::lower,                 flag,    "lower",                        "solve.lower", 0},
      {A::unit_diagonal,         flag,    "unit_diagonal",                "solve.unit_diagonal", 0},
      {A::transpose,             word,    "transpose_a",                  "solve.transpose", 1}});
  spell({Op::rng}, {
      {A::distribution,          word,    "distribution",                 "distribution"}});
  spell({Op::rng_bit_generator}, {
      {A::algorithm,             word,    "algorithm",                    "algorithm"}});
  spell({Op::all_reduce, Op::all_gather, Op::reduce_scatter, Op::all_to_all, Op::collective_broadcast}, {
      {A::group_sizes,           groups,  "replica_groups",               ""}});
  spell({Op::collective_permute}, {
      {A::source_targets,        pairs,   "source_target_pairs",          "pairs.source target"}});
  spell({Op::all_reduce, Op::all_gather, Op::reduce_scatter, Op::all_to_all, Op::collective_permute,
         Op::collective_broadcast}, {
      {A::across_partitions,     number,  "channel_id",                   "channel_id", 0}});
  spell({Op::all_reduce, Op::all_gather, Op::reduce_scatter}, {
      {A::device_ids,            flag,    "use_global_device_ids",        "has_device_ids", 0}});
  // Only for printing.
  spell({Op::rng_state}, {{A::index, number, "site", ""}});
  spell({Op::exchange},  {{A::peers, list, "peers", ""}, {A::chunks, list, "chunks", ""}});
  // clang-format on

  calls({Op::call, Op::map, Op::scatter, Op::reduce, Op::reduce_window, Op::sort, Op::all_reduce,
         Op::reduce_scatter},
        {"to_apply"});
  calls({Op::fusion}, {"calls"});
  calls({Op::while_loop}, {"condition", "body"});
  calls({Op::conditional}, {"true_computation", "false_computation"});
  calls({Op::select_and_scatter}, {"select", "scatter"});
  return table;
}

const OpSpelling& spelling_of(Op op) {
  static const std::vector<OpSpelling> table = make_table();
  return table[static_cast<int>(op)];
}

}  // namespace

std::span<const Spelling> spellings(Op op) { return spelling_of(op).attributes; }

std::string_view text_name(Op op, Attr attr) {
  const auto rows = spellings(op);
  const auto row = std::ranges::find(rows, attr, &Spelling::attr);
  return row == rows.end() || row->key.empty() ? "its number" : row->key;
}

std::span<const std::string_view> words(Attr attr) {
  static constexpr std::string_view kDirections[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
  static constexpr std::string_view kOrders[] = {"FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"};
  static constexpr std::string_view kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
  static constexpr std::string_view kTransposes[] = {"TRANSPOSE_INVALID", "NO_TRANSPOSE",
                                                     "TRANSPOSE", "ADJOINT"};
  static constexpr std::string_view kDistributions[] = {"rng_invalid", "rng_uniform", "rng_normal"};
  static constexpr std::string_view kAlgorithms[] = {"rng_default", "rng_three_fry", "rng_philox"};
  switch (attr) {
    case Attr::fft_type: return kFftTypes;
    case Attr::transpose: return kTransposes;
    case Attr::distribution: return kDistributions;
    case Attr::algorithm: return kAlgorithms;
    case Attr::direction: return kDirections;
    case Attr::total_order: return kOrders;
    case Attr::target: return custom_call_names();
    default: return {};
  }
}

std::optional<int64_t> word_value(Attr attr, std::string_view word) {
  const auto known = words(attr);
  const auto found = std::ranges::find(known, word);
  return found == known.end() ? std::nullopt : std::optional(found - known.begin());
}

std::span<const std::string_view> callee_keys(Op op) { return spelling_of(op).callees; }

std::string callee_role(const Instruction& instruction, int index) {
  if (instruction.op == Op::conditional) return "branch " + std::to_string(index);
  return "the " + std::string(callee_keys(instruction.op)[index]) + " computation";
}

}  // namespace hlod::hlo
