// Ops that move elements without changing them. Their dynamic forms take as operands what the
// static ones take as attributes, and can be imported where those operands are constants.

#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"
#include "compiler/read/stablehlo/types.h"

namespace hlod::stablehlo {
namespace {

Ids import_broadcast_in_dim(OpImport& in) {
  in.expect_operands(1);
  return {
      in.broadcast(in.operand(0), in.result_shape()->dims, in.integers("broadcast_dimensions"))};
}

Ids import_broadcast(OpImport& in) {
  in.expect_operands(1);
  const Ints added = in.integers("broadcast_sizes");
  const Shape& x = in.shape(in.operand(0));
  return {
      in.broadcast(in.operand(0), joined({added, x.dims}), counting(x.rank(), std::ssize(added)))};
}

/// A gather of whole slices along `dim`, whose first `batch_dims` dimensions pair with the index's.
Ids import_index_select(OpImport& in) {
  in.expect_operands(2);
  const Shape& x = in.shape(in.operand(0));
  const int index_rank = in.shape(in.operand(1)).rank();
  int64_t dim = in.integer("dim"), batches = in.integer("batch_dims");
  if (dim < 0) dim += x.rank();
  if (batches < 0) batches += index_rank;
  if (batches < 0 || batches > index_rank || dim < batches || dim >= x.rank()) {
    refuse("dim or batch_dims is out of range");
  }
  Ints sizes = x.dims;
  for (const int64_t d : joined({counting(batches), {dim}}))
    sizes[d] = std::min<int64_t>(sizes[d], 1);
  const Ints before = counting(dim - batches, batches);
  const Ints after = counting(x.rank() - dim - 1, dim + index_rank - batches);
  return {in.add(Op::gather, in.result_shape(), in.operands(),
                 {{Attr::slice_sizes, sizes},
                  {Attr::window_dims, joined({before, after})},
                  {Attr::collapsed_dims, {dim}},
                  {Attr::index_map, {dim}},
                  {Attr::operand_batching_dims, counting(batches)},
                  {Attr::index_batching_dims, counting(batches)},
                  {Attr::index_vector_dim, {index_rank}}})};
}

/// mhlo.bitcast reads an array's memory under another shape and layout. hlod's arrays are all
/// row-major, so it has only the case in which that is a reshape.
Ids import_layout_bitcast(OpImport& in) {
  const Shape& from = in.array_shape(in.operand(0));
  const Shape& to = *in.result_shape();
  if (from.element == to.element && hlo::is_row_major(from.dims, in.integers("source_layout")) &&
      hlo::is_row_major(to.dims, in.integers("result_layout"))) {
    return import_directly(in);
  }
  return in.unsupported("op 'mhlo.bitcast', unless it is a plain reshape");
}

Ids import_dynamic_iota(OpImport& in) {
  in.expect_operands(1);
  return {in.add(Op::iota, shape_from_operand(in, 0), {}, read_fields(in))};
}

Ids import_dynamic_reshape(OpImport& in) {
  in.expect_operands(2);
  return {in.add(Op::reshape, shape_from_operand(in, 1), {in.operand(0)})};
}

Ids import_dynamic_broadcast(OpImport& in) {
  in.expect_operands(2);
  const Shape* shape = shape_from_operand(in, 1);
  return {in.broadcast(in.operand(0), shape->dims, in.integers("broadcast_dimensions"))};
}

Ids import_dynamic_pad(OpImport& in) {
  in.expect_operands(5);
  const auto low = evaluate(in, in.operand(2)), high = evaluate(in, in.operand(3));
  const auto interior = evaluate(in, in.operand(4));
  if (!low || !high || !interior) return unsupported_at_run_time(in, "padding");
  return {in.add(Op::pad, in.result_shape(), {in.operand(0), in.operand(1)},
                 {{Attr::padding_low, *low},
                  {Attr::padding_high, *high},
                  {Attr::padding_interior, *interior}})};
}

Ids import_gather(OpImport& in) {
  Attributes attributes = read_fields(in);
  const bool is_dynamic = in.row().name == "stablehlo.dynamic_gather";
  in.expect_operands(is_dynamic ? 3 : 2);
  const std::optional<Ints> sizes =
      is_dynamic ? evaluate(in, in.operand(2)) : in.integers("slice_sizes");
  if (!sizes) return unsupported_at_run_time(in, "slice sizes");
  attributes.set(Attr::slice_sizes, *sizes);
  return {
      in.add(Op::gather, in.result_shape(), {in.operand(0), in.operand(1)}, std::move(attributes))};
}

/// The starts may be computed at run time, as long as the result's sizes and the strides are known.
Ids import_real_dynamic_slice(OpImport& in) {
  in.expect_operands(4);
  const Id x = in.operand(0);
  const size_t rank = in.array_shape(x).dims.size();
  const auto starts = evaluate(in, in.operand(1)), limits = evaluate(in, in.operand(2));
  const auto strides = evaluate(in, in.operand(3));
  if (!strides) return unsupported_at_run_time(in, "strides");
  for (const Id bound : std::span(in.operands()).subspan(1)) {
    if (in.shape(bound).dims != Ints{static_cast<int64_t>(rank)}) {
      refuse("the starts, limits and strides should each have length {}", rank);
    }
  }
  if (std::ranges::any_of(*strides, [](int64_t stride) { return stride <= 0; })) {
    refuse("a stride must be positive");
  }
  if (starts && limits) {
    Ints dims(rank);
    for (size_t d = 0; d < rank; ++d) {
      dims[d] = ((*limits)[d] - (*starts)[d] + (*strides)[d] - 1) / (*strides)[d];
    }
    return {in.slice(x, *starts, dims, *strides)};
  }

  const Ints& dims = in.result_shape()->dims;
  if (dims.size() != rank) refuse("the result should have the operand's rank");
  Ints spans(rank);
  Ids operands = {x};
  for (size_t d = 0; d < rank; ++d) {
    if (dims[d] - 1 > hlo::kMaxSize / (*strides)[d])
      refuse("the slice does not fit in the operand");
    spans[d] = dims[d] == 0 ? 0 : (dims[d] - 1) * (*strides)[d] + 1;
    const Id start = in.slice(in.operand(1), {static_cast<int64_t>(d)}, Ints{1}, {1});
    operands.push_back(in.reshape(start, {}));
  }
  const Id box = in.add(Op::dynamic_slice, in.array(in.shape(x).element, spans),
                        std::move(operands), {{Attr::slice_sizes, spans}});
  return {spans == dims ? box : in.slice(box, Ints(rank), dims, *strides)};
}

}  // namespace

const Shape* shape_from_operand(OpImport& in, size_t index) {
  const std::optional<Ints> dims = evaluate(in, in.operand(index));
  const std::optional<ElementType> element = element_type(in.result_type(0).name);
  return dims && element ? in.array(*element, *dims) : in.result_shape();
}

Ids unsupported_at_run_time(OpImport& in, std::string_view what) {
  return in.unsupported(
      fmt::format("op {} with {} computed at run time", hlo::in_quotes(in.op().name), what));
}

std::span<const Row> movement_rows() {
  using enum Field::Form;
  // clang-format off
  static const std::initializer_list<Field> gather = {
      {"offset_dims",                 Attr::window_dims},
      {"collapsed_slice_dims",        Attr::collapsed_dims},
      {"start_index_map",             Attr::index_map},
      {"operand_batching_dims",       Attr::operand_batching_dims},
      {"start_indices_batching_dims", Attr::index_batching_dims},
      {"index_vector_dim",            Attr::index_vector_dim, or_zero}};
  static const Row rows[] = {
      {"stablehlo.broadcast_in_dim",     import_broadcast_in_dim},
      {"stablehlo.broadcast",            import_broadcast},
      {"stablehlo.reshape",              import_directly, Op::reshape},
      {"stablehlo.iota",                 import_directly, Op::iota,          {{"iota_dimension", Attr::index, number}}},
      {"stablehlo.transpose",            import_directly, Op::transpose,     {{"permutation", Attr::dimensions}}},
      {"stablehlo.reverse",              import_directly, Op::reverse,       {{"dimensions", Attr::dimensions}}},
      {"stablehlo.concatenate",          import_directly, Op::concatenate,   {{"dimension", Attr::dimensions, number}}},
      {"stablehlo.dynamic_slice",        import_directly, Op::dynamic_slice, {{"slice_sizes", Attr::slice_sizes}}},
      {"stablehlo.dynamic_update_slice", import_directly, Op::dynamic_update_slice},
      {"stablehlo.get_dimension_size",   import_directly, Op::get_dimension_size, {
          {"dimension",         Attr::dimensions, number}}},
      {"stablehlo.slice",                import_directly, Op::slice, {
          {"start_indices",     Attr::slice_starts},
          {"limit_indices",     Attr::slice_limits},
          {"strides",           Attr::slice_strides}}},
      {"stablehlo.pad",                  import_directly, Op::pad, {
          {"edge_padding_low",  Attr::padding_low},
          {"edge_padding_high", Attr::padding_high},
          {"interior_padding",  Attr::padding_interior}}},
      {"stablehlo.gather",               import_gather, Op::gather, gather},
      {"stablehlo.torch_index_select",   import_index_select},
      {"mhlo.bitcast",                   import_layout_bitcast, Op::reshape},

      {"stablehlo.dynamic_broadcast_in_dim", import_dynamic_broadcast},
      {"stablehlo.dynamic_gather",       import_gather, Op::gather, gather},
      {"stablehlo.dynamic_iota",         import_dynamic_iota, Op::iota, {{"iota_dimension", Attr::index, number}}},
      {"stablehlo.dynamic_pad",          import_dynamic_pad},
      {"stablehlo.dynamic_reshape",      import_dynamic_reshape},
      {"stablehlo.real_dynamic_slice",   import_real_dynamic_slice},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
