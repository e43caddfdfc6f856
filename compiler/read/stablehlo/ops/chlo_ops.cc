// The ops of CHLO, the dialect that frameworks use for what StableHLO has no single op for.
// Portable bytecode cannot hold them, so there some arrive as composites of the same name.

#include <algorithm>
#include <bit>

#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"
#include "compiler/read/stablehlo/types.h"

namespace hlod::stablehlo {
namespace {

/// For an op whose operands and result all have one shape.
Ids import_math(OpImport& in) {
  in.expect_operands(info(in.row().op).arity);
  return {in.apply(in.row().op, in.operands())};
}

/// chlo.broadcast_add and its like broadcast their operands as NumPy does, and then apply the plain
/// op. An operand of lower rank lines up with the last dimensions, unless the op says otherwise.
Ids import_broadcasting(OpImport& in) {
  int rank = 0;
  for (const Id operand : in.operands()) rank = std::max(rank, in.array_shape(operand).rank());
  const Ints stated = in.integers("broadcast_dimensions");
  const auto places_of = [&](Id operand) {
    const int own = in.shape(operand).rank();
    return own == rank || stated.empty() ? counting(own, rank - own) : stated;
  };
  Ints dims(rank, 1);
  for (const Id operand : in.operands()) {
    const Ints places = places_of(operand);
    // Emitter::broadcast refuses the places and sizes that do not fit.
    for (int d = 0; d < std::min<int64_t>(in.shape(operand).rank(), std::ssize(places)); ++d) {
      const int64_t size = in.shape(operand).dims[d];
      if (places[d] >= 0 && places[d] < rank && size != 1) dims[places[d]] = size;
    }
  }
  Ids operands = in.operands();
  for (Id& operand : operands) operand = in.broadcast(operand, dims, places_of(operand));

  const std::string plain(in.row().name.substr(std::string_view("chlo.broadcast_").size()));
  const OpImport same(in.importer(), in.body(), in.op(), in.origin(), std::move(operands));
  return same
      .import_as((find_row("chlo." + plain) ? "chlo." : "stablehlo.") + plain, in.op().attributes)
      .value();
}

Ids import_conjugate(OpImport& in) {
  in.expect_operands(1);
  const Shape& z = in.array_shape(in.operand(0));
  if (!is_complex(z.element)) return in.operands();
  const Shape* part = in.array(component_type(z.element), z.dims);
  const Id real = in.add(Op::real, part, in.operands());
  const Id imaginary = in.add(Op::imag, part, in.operands());
  return {in.add(Op::complex, &z, {real, in.apply(Op::negate, {imaginary})})};
}

/// An infinity is a number that is not finite and that compares with zero, as a NaN does not.
template <hlo::Direction... kSides>
Ids import_is_infinite(OpImport& in) {
  in.expect_operands(1);
  const Shape& x = in.array_shape(in.operand(0));
  const Id zero = in.splat(x.element, x.dims, 0);
  const Ids sides = {in.compare(in.operand(0), kSides, zero)...};
  const Id on_a_side = sides.size() == 1 ? sides[0] : in.apply(Op::bit_or, sides);
  const Id finite = in.add(Op::is_finite, &in.shape(on_a_side), in.operands());
  return {in.apply(Op::bit_and, {on_a_side, in.apply(Op::bit_not, {finite})})};
}

/// The result has the operand's dimensions, and `value` in every element.
Ids import_constant_like(OpImport& in) {
  using Kind = mlir::Attribute::Kind;
  in.expect_operands(1);
  const Ints& dims = in.array_shape(in.operand(0)).dims;
  const mlir::Attribute& value = in.attribute("value");
  const std::optional<ElementType> element = element_type(in.result_type(0).name);
  if (!element) return in.unsupported("element type " + hlo::in_quotes(in.result_type(0).name));
  const auto filled = [&](ElementType type, auto number) {
    const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
    const Id scalar = in.constant(in.array(type, {}), {bytes.begin(), bytes.end()});
    return Ids{in.broadcast(in.convert(scalar, *element), dims)};
  };
  if (value.kind == Kind::real) return filled(ElementType::f64, value.real);
  if (value.kind == Kind::integer || value.kind == Kind::boolean) {
    return filled(ElementType::s64, value.integer);
  }
  const OpImport constant(in.importer(), in.body(), in.op(), in.origin(), {});
  const Id whole = constant.import_as("chlo.constant", in.op().attributes).value()[0];
  return {in.shape(whole).dims == dims ? whole : in.broadcast(whole, dims)};
}

/// As a composite, the op has its six lists of dimensions in one array, in the order of the fields.
Ids import_ragged_dot(OpImport& in) {
  constexpr std::string_view kLists = "ragged_dot_dimension_numbers";
  if (!in.find(kLists)) return import_directly(in);
  const auto lists = in.attribute(kLists, mlir::Attribute::Kind::array).items;
  if (lists.size() != in.row().fields.size()) refuse("{} should hold six lists", kLists);
  std::vector<mlir::NamedAttribute> named;
  for (const Field& field : in.row().fields) named.push_back({field.name, lists[named.size()]});
  return in.import_as(in.row().name, named).value();
}

}  // namespace

std::optional<Ids> import_known_composite(OpImport& composite) {
  const std::string_view name = composite.text("name");
  // A later version may mean something else, and its decomposition says what.
  if (!name.starts_with("chlo.") || composite.integer("version", 0) > 1) return std::nullopt;
  return composite.import_as(name, composite.dictionary("composite_attributes"));
}

std::span<const Row> chlo_rows() {
  using enum hlo::Direction;
  constexpr auto top_k = [](OpImport& in) {
    return in.import_as("mhlo.topk", in.op().attributes).value();
  };
  // clang-format off
  static const Row rows[] = {
      {"chlo.acos",          import_math, Op::acos},
      {"chlo.acosh",         import_math, Op::acosh},
      {"chlo.asin",          import_math, Op::asin},
      {"chlo.asinh",         import_math, Op::asinh},
      {"chlo.atan",          import_math, Op::atan},
      {"chlo.atanh",         import_math, Op::atanh},
      {"chlo.bessel_i1e",    import_math, Op::bessel_i1e},
      {"chlo.cosh",          import_math, Op::cosh},
      {"chlo.digamma",       import_math, Op::digamma},
      {"chlo.erf",           import_math, Op::erf},
      {"chlo.erf_inv",       import_math, Op::erf_inv},
      {"chlo.erfc",          import_math, Op::erfc},
      {"chlo.lgamma",        import_math, Op::lgamma},
      {"chlo.mulhi",         import_math, Op::mulhi},
      {"chlo.next_after",    import_math, Op::next_after},
      {"chlo.polygamma",     import_math, Op::polygamma},
      {"chlo.sinh",          import_math, Op::sinh},
      {"chlo.square",        import_math, Op::square},
      {"chlo.tan",           import_math, Op::tan},
      {"chlo.zeta",          import_math, Op::zeta},
      {"chlo.conj",          import_conjugate},
      {"chlo.is_inf",        import_is_infinite<lt, gt>},
      {"chlo.is_neg_inf",    import_is_infinite<lt>},
      {"chlo.is_pos_inf",    import_is_infinite<gt>},
      {"chlo.constant",      import_constant},
      {"chlo.constant_like", import_constant_like},
      {"chlo.top_k",         top_k},
      {"chlo.scan",          import_scan},
      {"chlo.ragged_dot",    import_ragged_dot, Op::ragged_dot, {
          {"lhs_batching_dimensions",    Attr::lhs_batch},
          {"rhs_batching_dimensions",    Attr::rhs_batch},
          {"lhs_contracting_dimensions", Attr::lhs_contracting},
          {"rhs_contracting_dimensions", Attr::rhs_contracting},
          {"lhs_ragged_dimensions",      Attr::lhs_ragged},
          {"rhs_group_dimensions",       Attr::rhs_group}}},

      {"chlo.broadcast_add",                    import_broadcasting},
      {"chlo.broadcast_and",                    import_broadcasting},
      {"chlo.broadcast_atan2",                  import_broadcasting},
      {"chlo.broadcast_compare",                import_broadcasting},
      {"chlo.broadcast_complex",                import_broadcasting},
      {"chlo.broadcast_divide",                 import_broadcasting},
      {"chlo.broadcast_maximum",                import_broadcasting},
      {"chlo.broadcast_minimum",                import_broadcasting},
      {"chlo.broadcast_multiply",               import_broadcasting},
      {"chlo.broadcast_next_after",             import_broadcasting},
      {"chlo.broadcast_or",                     import_broadcasting},
      {"chlo.broadcast_polygamma",              import_broadcasting},
      {"chlo.broadcast_power",                  import_broadcasting},
      {"chlo.broadcast_remainder",              import_broadcasting},
      {"chlo.broadcast_select",                 import_broadcasting},
      {"chlo.broadcast_shift_left",             import_broadcasting},
      {"chlo.broadcast_shift_right_arithmetic", import_broadcasting},
      {"chlo.broadcast_shift_right_logical",    import_broadcasting},
      {"chlo.broadcast_subtract",               import_broadcasting},
      {"chlo.broadcast_xor",                    import_broadcasting},
      {"chlo.broadcast_zeta",                   import_broadcasting},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
