// Products, convolutions, matrix factorisations, transforms and batch normalisation.
//
// A precision, a dot's algorithm and a result accuracy each permit a less exact result. hlod
// computes in the operands' own types, and so reads past them.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

Ids import_dot_general(OpImport& in) {
  for (const std::string_view feature : {"block_scaling_config", "sparsity_config"}) {
    if (in.find(feature))
      return in.unsupported(fmt::format("op 'stablehlo.dot_general' with {}", feature));
  }
  return import_directly(in);
}

/// The product of two vectors or matrices.
Ids import_dot(OpImport& in) {
  const int64_t rank = in.shape(in.operand(0)).rank();
  return {in.add(
      Op::dot, in.result_shape(), in.operands(),
      {{Attr::lhs_contracting, {std::min<int64_t>(rank - 1, 1)}}, {Attr::rhs_contracting, {0}}})};
}

/// An operand or the result of an einsum, with a label for each of its dimensions.
struct Subscripted {
  Id id;
  Ints labels;

  int64_t place_of(int64_t label) const {
    return std::ranges::find(labels, label) - labels.begin();
  }
};

/// A letter is its own label. The dimensions that "..." stands for count back from -1.
Ints read_labels(std::string_view text, int rank) {
  const size_t dots = std::min(text.find("..."), text.size());
  const std::string_view before = text.substr(0, dots);
  const std::string_view after = text.substr(std::min(dots + 3, text.size()));
  const int64_t unnamed = rank - std::ssize(before) - std::ssize(after);
  if (unnamed < 0 || (unnamed > 0 && dots == text.size())) {
    refuse("{} in einsum_config does not suit a tensor of rank {}", hlo::in_quotes(text), rank);
  }
  const Ints labels = joined({Ints(before.begin(), before.end()), counting(unnamed, -unnamed),
                              Ints(after.begin(), after.end())});
  for (size_t i = 0; i < labels.size(); ++i) {
    if (contains(IntSpan(labels).first(i), labels[i])) {
      refuse("{} in einsum_config repeats a letter", hlo::in_quotes(text));
    }
  }
  return labels;
}

/// Sums over each dimension whose label is not `needed`.
Subscripted sum_others(OpImport& in, const Subscripted& x, const Ints& needed) {
  Ints kept, summed;
  for (size_t d = 0; d < x.labels.size(); ++d) {
    contains(needed, x.labels[d]) ? kept.push_back(x.labels[d])
                                  : summed.push_back(static_cast<int64_t>(d));
  }
  return {sum(in, x.id, std::move(summed)), std::move(kept)};
}

Subscripted contract(OpImport& in, Subscripted x, Subscripted y, const Ints& wanted) {
  x = sum_others(in, x, joined({wanted, y.labels}));
  y = sum_others(in, y, joined({wanted, x.labels}));
  Ints x_batch, y_batch, x_contracted, y_contracted;
  for (const int64_t label : x.labels) {
    if (!contains(y.labels, label)) continue;
    (contains(wanted, label) ? x_batch : x_contracted).push_back(x.place_of(label));
    (contains(wanted, label) ? y_batch : y_contracted).push_back(y.place_of(label));
  }
  const Shape &x_shape = in.shape(x.id), &y_shape = in.shape(y.id);
  const Ints from_x =
      joined({x_batch, other_dims(x_shape.rank(), joined({x_batch, x_contracted}))});
  const Ints from_y = other_dims(y_shape.rank(), joined({y_batch, y_contracted}));
  const Ints dims = joined({picked(x_shape.dims, from_x), picked(y_shape.dims, from_y)});
  return {in.add(Op::dot, in.array(in.result_shape()->element, dims), {x.id, y.id},
                 {{Attr::lhs_batch, x_batch},
                  {Attr::rhs_batch, y_batch},
                  {Attr::lhs_contracting, x_contracted},
                  {Attr::rhs_contracting, y_contracted}}),
          joined({picked(x.labels, from_x), picked(y.labels, from_y)})};
}

/// `einsum_config` is as "ab,bc->ac", or as "ab->a" for one operand.
Ids import_einsum(OpImport& in) {
  std::string config(in.text("einsum_config"));
  std::erase(config, ' ');
  const size_t arrow = config.find("->");
  if (arrow == config.npos || !in.result_shape()->is_array()) {
    refuse("einsum_config should name the result's dimensions after '->'");
  }
  const std::string_view inputs = std::string_view(config).substr(0, arrow);
  const size_t comma = inputs.find(',');
  in.expect_operands(comma == inputs.npos ? 1 : 2);
  const auto operand = [&](size_t index, std::string_view text) {
    return Subscripted{in.operand(index),
                       read_labels(text, in.array_shape(in.operand(index)).rank())};
  };
  const Ints wanted =
      read_labels(std::string_view(config).substr(arrow + 2), in.result_shape()->rank());
  const Subscripted result = comma == inputs.npos
                                 ? sum_others(in, operand(0, inputs), wanted)
                                 : contract(in, operand(0, inputs.substr(0, comma)),
                                            operand(1, inputs.substr(comma + 1)), wanted);
  if (result.labels.size() != wanted.size()) refuse("a letter of the result is in no operand");
  Ints permutation;
  for (const int64_t label : wanted) permutation.push_back(result.place_of(label));
  return {in.transpose(result.id, std::move(permutation))};
}

/// The dynamic form takes its padding as a third operand.
Ids import_convolution(OpImport& in) {
  const bool is_dynamic = in.row().name == "stablehlo.dynamic_conv";
  in.expect_operands(is_dynamic ? 3 : 2);
  const std::optional<Ints> padding =
      is_dynamic ? evaluate(in, in.operand(2)) : in.integers("padding");
  if (!padding) return unsupported_at_run_time(in, "padding");

  const Shape& kernel = in.shape(in.operand(1));
  const Ints spatial = in.integers("kernel_spatial_dimensions");
  if (!std::ranges::all_of(spatial, [&](int64_t d) { return d >= 0 && d < kernel.rank(); })) {
    refuse("kernel_spatial_dimensions names a dimension that the kernel lacks");
  }
  Attributes attributes =
      read_window(in, picked(kernel.dims, spatial), *padding, "lhs_dilation", "rhs_dilation");
  const auto one = [&](std::string_view name) { return Ints{in.integer(name, 0)}; };
  attributes.set(Attr::input_dims,
                 joined({one("input_batch_dimension"), in.integers("input_spatial_dimensions"),
                         one("input_feature_dimension")}));
  attributes.set(Attr::kernel_dims, joined({spatial, one("kernel_input_feature_dimension"),
                                            one("kernel_output_feature_dimension")}));
  attributes.set(Attr::output_dims,
                 joined({one("output_batch_dimension"), in.integers("output_spatial_dimensions"),
                         one("output_feature_dimension")}));
  attributes.set(Attr::feature_groups, {in.integer("feature_group_count", 1)});
  attributes.set(Attr::batch_groups, {in.integer("batch_group_count", 1)});
  return {in.add(Op::convolution, in.result_shape(), {in.operand(0), in.operand(1)},
                 std::move(attributes))};
}

Ids import_top_k(OpImport& in) {
  const Ints largest = in.integer("largest", 1) != 0 ? Ints{1} : Ints{};
  return in.results(in.add(Op::topk, in.result_shape(), in.operands(),
                           {{Attr::k, {in.integer("k")}}, {Attr::largest, largest}}));
}

}  // namespace

std::span<const Row> product_rows() {
  using enum Field::Form;
  // clang-format off
  static const std::initializer_list<Field> batch_norm = {
      {"epsilon",       Attr::epsilon, real},
      {"feature_index", Attr::index,   number}};
  static const Row rows[] = {
      {"stablehlo.dot_general",          import_dot_general, Op::dot, {
          {"lhs_batching_dimensions",    Attr::lhs_batch},
          {"rhs_batching_dimensions",    Attr::rhs_batch},
          {"lhs_contracting_dimensions", Attr::lhs_contracting},
          {"rhs_contracting_dimensions", Attr::rhs_contracting}}},
      {"stablehlo.dot",                  import_dot},
      {"stablehlo.einsum",               import_einsum},
      {"stablehlo.unary_einsum",         import_einsum},
      {"stablehlo.convolution",          import_convolution},
      {"stablehlo.dynamic_conv",         import_convolution},
      {"stablehlo.cholesky",             import_directly, Op::cholesky, {{"lower", Attr::lower, optional}}},
      {"stablehlo.triangular_solve",     import_directly, Op::triangular_solve, {
          {"left_side",     Attr::left_side,     optional},
          {"lower",         Attr::lower,         optional},
          {"unit_diagonal", Attr::unit_diagonal, optional},
          {"transpose_a",   Attr::transpose,     keyword}}},
      {"stablehlo.fft",                  import_directly, Op::fft, {
          {"fft_type",      Attr::fft_type,      keyword},
          {"fft_length",    Attr::fft_length}}},
      {"stablehlo.batch_norm_inference", import_directly, Op::batch_norm_inference, batch_norm},
      {"stablehlo.batch_norm_training",  import_directly, Op::batch_norm_training,  batch_norm},
      {"stablehlo.batch_norm_grad",      import_directly, Op::batch_norm_grad,      batch_norm},
      {"mhlo.topk",                      import_top_k},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
