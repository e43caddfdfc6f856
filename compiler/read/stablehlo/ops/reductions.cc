// Ops that apply a region to single elements.
//
// HLO gives such a computation no way to see other values. So a scalar that the region captures is
// broadcast into one more operand of the op, which the computation leaves unchanged.

#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// What the body captures, as values of the op's own computation.
Ids captured_scalars(OpImport& in, const Body& body) {
  Ids scalars;
  for (const Body::Capture& capture : body.captures) {
    const Shape& shape =
        in.shape(scalars.emplace_back(in.importer().value(in.body(), capture.value)));
    if (!shape.is_array() || shape.rank() > 0) {
      refuse("its region works on single elements, so it cannot use a {} from outside",
             hlo::printable(to_string(shape)));
    }
  }
  return scalars;
}

/// Appends each scalar to `arrays`, with the dimensions of the first.
void append_spread(OpImport& in, Ids& arrays, const Ids& scalars) {
  for (const Id scalar : scalars) arrays.push_back(in.broadcast(scalar, in.shape(arrays[0]).dims));
}

Id add_twin(OpImport& in, Body& body, const Body::Capture& capture) {
  return in.importer().add_argument(body, body.computation[capture.inside].shape, in.origin());
}

/// Closes a body that takes some accumulators, and then as many elements. Each capture becomes one
/// more of both.
ComputationId close_reducer(OpImport& in, Body body) {
  const auto accumulators_end = std::ssize(body.arguments) / 2;
  Ids captures;
  for (const Body::Capture& capture : body.captures) {
    add_twin(in, body, capture);
    captures.push_back(capture.inside);
    body.results.push_back(capture.inside);
  }
  body.arguments.insert(body.arguments.begin() + accumulators_end, captures.begin(),
                        captures.end());
  return in.importer().finish(std::move(body), in.origin());
}

/// `count` operands from `first` on, each in the type of the body's argument for it.
Ids promoted_operands(OpImport& in, const Body& body, size_t first, size_t count) {
  if (count == 0 || body.arguments.size() != 2 * count) {
    refuse("its region should take two arguments for each input");
  }
  Ids operands(count);
  for (size_t i = 0; i < count; ++i) {
    operands[i] =
        promote(in, in.operand(first + i), body.computation[body.arguments[i]].shape->element);
  }
  return operands;
}

/// Emits the op with one more result for each captured scalar, and returns only its own.
Ids emit_with_captures(OpImport& in, Ids operands, Attributes attributes, ComputationId callee,
                       const Ids& scalars) {
  const Op op = in.row().op;
  if (scalars.empty()) {
    return in.results(
        in.add(op, in.result_shape(), std::move(operands), std::move(attributes), {callee}));
  }
  std::vector<const Shape*> shapes;
  for (int i = 0; i < in.result_count(); ++i) shapes.push_back(in.result_shape(i));
  for (const Id scalar : scalars) {
    shapes.push_back(in.array(in.shape(scalar).element, in.result_shape(0)->dims));
  }
  Ids results = in.members(in.add(op, in.builder().tuple(std::move(shapes)), std::move(operands),
                                  std::move(attributes), {callee}));
  results.resize(in.result_count());
  return results;
}

Ids reduce_with(OpImport& in, Attributes attributes) {
  const size_t count = in.operands().size() / 2;
  if (count == 0 || in.operands().size() % 2 != 0) refuse("each input needs one initial value");
  Body body = in.importer().region(in.region(0), in.origin());
  const Ids scalars = captured_scalars(in, body);
  Ids operands = promoted_operands(in, body, 0, count);
  append_spread(in, operands, scalars);
  for (const Ids& initial : {promoted_operands(in, body, count, count), scalars}) {
    operands.insert(operands.end(), initial.begin(), initial.end());
  }
  const ComputationId reducer = close_reducer(in, std::move(body));
  return emit_with_captures(in, std::move(operands), std::move(attributes), reducer, scalars);
}

Ids import_reduce(OpImport& in) { return reduce_with(in, read_fields(in)); }

/// Without `window_dimensions`, the window is one element.
Attributes read_pooling_window(const OpImport& in) {
  Ints sizes = in.integers("window_dimensions");
  if (sizes.empty()) sizes.resize(in.shape(in.operand(0)).rank(), 1);
  return read_window(in, std::move(sizes), in.integers("padding"), "base_dilations",
                     "window_dilations");
}

Ids import_reduce_window(OpImport& in) { return reduce_with(in, read_pooling_window(in)); }

Ids import_scatter(OpImport& in) {
  const size_t count = in.operands().size() / 2;
  if (count == 0 || in.operands().size() % 2 != 1) {
    refuse("it needs some inputs, the indices, and an update for each input");
  }
  Body body = in.importer().region(in.region(0), in.origin());
  const Ids scalars = captured_scalars(in, body);
  Ids operands = promoted_operands(in, body, 0, count);
  Ids updates = promoted_operands(in, body, count + 1, count);
  append_spread(in, operands, scalars);
  append_spread(in, updates, scalars);
  operands.push_back(in.operand(count));
  operands.insert(operands.end(), updates.begin(), updates.end());
  const ComputationId combiner = close_reducer(in, std::move(body));
  return emit_with_captures(in, std::move(operands), read_fields(in), combiner, scalars);
}

Ids import_sort(OpImport& in) {
  const int rank = in.shape(in.operand(0)).rank();
  int64_t dimension = in.integer("dimension", -1);
  if (dimension < 0) dimension += rank;
  Body body = in.importer().region(in.region(0), in.origin());
  const Ids scalars = captured_scalars(in, body);
  for (const Body::Capture& capture : body.captures) {
    body.arguments.push_back(capture.inside);
    add_twin(in, body, capture);
  }
  Ids operands = in.operands();
  append_spread(in, operands, scalars);
  const ComputationId comparator = in.importer().finish(std::move(body), in.origin());
  return emit_with_captures(in, std::move(operands), {{Attr::dimensions, {dimension}}}, comparator,
                            scalars);
}

Ids import_map(OpImport& in) {
  if (in.operands().empty()) refuse("it needs an operand");
  Body body = in.importer().region(in.region(0), in.origin());
  Ids operands = in.operands();
  append_spread(in, operands, captured_scalars(in, body));
  for (const Body::Capture& capture : body.captures) body.arguments.push_back(capture.inside);
  const ComputationId callee = in.importer().finish(std::move(body), in.origin());
  return emit_with_captures(in, std::move(operands), {}, callee, {});
}

/// HLO has one type for the whole op. Where the scatter region promotes it, the select region
/// gets its elements converted back, which is exact.
Ids import_select_and_scatter(OpImport& in) {
  in.expect_operands(3);
  Importer& importer = in.importer();
  Body scatter = importer.region(in.region(1), in.origin());
  Ids operands;
  for (size_t i = 0; i < 3; ++i) operands.push_back(promoted_operands(in, scatter, i, 1)[0]);

  Body select = importer.open_body();
  Emitter emit(in.builder(), select.computation, in.origin());
  Ids elements(2);
  for (Id& element : elements) {
    element = importer.add_argument(select, in.array(in.array_shape(operands[0]).element, {}),
                                    in.origin());
    element = emit.convert(element, in.shape(in.operand(0)).element);
  }
  select.results = importer.inline_region(select, in.region(0), elements, in.origin());
  return {in.add(Op::select_and_scatter, in.result_shape(), std::move(operands),
                 read_pooling_window(in),
                 {close_alone(in, std::move(select)), close_alone(in, std::move(scatter))})};
}

}  // namespace

Id promote(Emitter& emit, Id x, ElementType element) {
  const ElementType own = emit.shape(x).element;
  const bool is_alike = (is_integer(own) && is_integer(element)) ||
                        (is_float(own) && is_float(element)) ||
                        (is_complex(own) && is_complex(element));
  return is_alike ? emit.convert(x, element) : x;
}

ComputationId close_alone(OpImport& in, Body body) {
  if (!body.captures.empty()) {
    in.unsupported(fmt::format("op {} with a region that uses a computed value from outside",
                               hlo::in_quotes(in.op().name)));
  }
  return in.importer().finish(std::move(body), in.origin());
}

ComputationId adder(OpImport& in, ElementType element) {
  Body body = in.importer().open_body();
  for (int i = 0; i < 2; ++i) in.importer().add_argument(body, in.array(element, {}), in.origin());
  body.results = {
      Emitter(in.builder(), body.computation, in.origin()).apply(Op::add, body.arguments)};
  return in.importer().finish(std::move(body), in.origin());
}

Id sum(OpImport& in, Id x, Ints dimensions) {
  if (dimensions.empty()) return x;
  const Shape& shape = in.array_shape(x);
  const Shape* result =
      in.array(shape.element, picked(shape.dims, other_dims(shape.rank(), dimensions)));
  return in.add(Op::reduce, result, {x, in.splat(shape.element, {}, 0)},
                {{Attr::dimensions, std::move(dimensions)}}, {adder(in, shape.element)});
}

std::span<const Row> reduction_rows() {
  using enum Field::Form;
  // clang-format off
  static const Row rows[] = {
      {"stablehlo.reduce",             import_reduce,        Op::reduce, {{"dimensions", Attr::dimensions}}},
      {"stablehlo.reduce_window",      import_reduce_window, Op::reduce_window},
      {"stablehlo.select_and_scatter", import_select_and_scatter},
      {"stablehlo.sort",               import_sort,          Op::sort},
      {"stablehlo.map",                import_map,           Op::map},
      {"stablehlo.scatter",            import_scatter,       Op::scatter, {
          {"update_window_dims",            Attr::window_dims},
          {"inserted_window_dims",          Attr::collapsed_dims},
          {"scatter_dims_to_operand_dims",  Attr::index_map},
          {"input_batching_dims",           Attr::operand_batching_dims},
          {"scatter_indices_batching_dims", Attr::index_batching_dims},
          {"index_vector_dim",              Attr::index_vector_dim, or_zero}}},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
