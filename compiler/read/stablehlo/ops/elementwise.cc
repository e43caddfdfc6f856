// Ops that work element by element, and those that draw random numbers.

#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"
#include "compiler/read/stablehlo/types.h"

namespace hlod::stablehlo {
namespace {

using hlo::Direction;

/// A result with dynamic sizes takes those of the last operand.
const Shape* elementwise_shape(OpImport& in) {
  if (in.result_count() != 1) refuse("it should have one result");
  if (in.has_dynamic_result() && !in.operands().empty()) {
    if (const auto element = element_type(in.result_type(0).name)) {
      return in.array(*element, in.shape(in.operands().back()).dims);
    }
  }
  return in.result_shape(0);
}

Ids import_elementwise(OpImport& in) {
  return {in.add(in.row().op, elementwise_shape(in), in.operands(), read_fields(in))};
}

bool takes_complex(const OpImport& in) { return is_complex(in.shape(in.operand(0)).element); }

Id complex_part(Emitter& emit, Op part, Id z) {
  const Shape& shape = emit.array_shape(z);
  return emit.add(part, emit.array(component_type(shape.element), shape.dims), {z});
}

/// StableHLO orders complex numbers by their real parts, and then by their imaginary ones.
Id compare_complex(Emitter& emit, Id x, Direction direction, Id y) {
  const Id x_real = complex_part(emit, Op::real, x), y_real = complex_part(emit, Op::real, y);
  const Id x_imag = complex_part(emit, Op::imag, x), y_imag = complex_part(emit, Op::imag, y);
  return emit.apply(Op::select, {emit.compare(x_real, Direction::eq, y_real),
                                 emit.compare(x_imag, direction, y_imag),
                                 emit.compare(x_real, direction, y_real)});
}

Id choose_complex(Emitter& emit, Op op, Id x, Id y) {
  const Direction wins = op == Op::maximum ? Direction::gt : Direction::lt;
  return emit.apply(Op::select, {compare_complex(emit, x, wins, y), x, y});
}

Ids import_compare(OpImport& in) {
  in.expect_operands(2);
  Attributes attributes = read_fields(in);
  const auto direction = static_cast<Direction>(attributes.number(Attr::direction));
  const bool orders = direction != Direction::eq && direction != Direction::ne;
  if (orders && takes_complex(in)) {
    return {compare_complex(in, in.operand(0), direction, in.operand(1))};
  }
  // An integer's type gives its order. If the attribute disagrees, either could be the one meant.
  const std::string_view type = in.text("compare_type", "");
  const Shape& x = in.shape(in.operand(0));
  if (orders && is_integer(x.element) && type == (is_signed(x.element) ? "UNSIGNED" : "SIGNED")) {
    refuse("compare_type is {}, but the operands are {}", type, to_string(x));
  }
  if (type == "TOTALORDER") attributes.set(Attr::total_order, {1});
  return {in.add(Op::compare, elementwise_shape(in), in.operands(), std::move(attributes))};
}

/// StableHLO drops the imaginary part first, where HLO tests both parts for a predicate.
Ids import_convert(OpImport& in) {
  if (!takes_complex(in) || in.result_type(0).name != "i1") return import_elementwise(in);
  in.expect_operands(1);
  return {in.convert(complex_part(in, Op::real, in.operand(0)), ElementType::pred)};
}

Ids import_extremum(OpImport& in) {
  if (!takes_complex(in)) return import_elementwise(in);
  in.expect_operands(2);
  return {choose_complex(in, in.row().op, in.operand(0), in.operand(1))};
}

Ids import_clamp(OpImport& in) {
  in.expect_operands(3);
  const Id x = in.operand(1);
  if (!takes_complex(in)) return {in.add(Op::clamp, &in.shape(x), in.operands())};
  const auto bound = [&](Id id) {
    return in.shape(id).rank() == 0 ? in.broadcast(id, in.shape(x).dims) : id;
  };
  const Id raised = choose_complex(in, Op::maximum, x, bound(in.operand(0)));
  return {choose_complex(in, Op::minimum, raised, bound(in.operand(2)))};
}

/// The principal cube root of a complex number is its power of a third.
Ids import_cbrt(OpImport& in) {
  if (!takes_complex(in)) return import_elementwise(in);
  in.expect_operands(1);
  const Shape& z = in.shape(in.operand(0));
  const ElementType part = component_type(z.element);
  const Id third = in.apply(Op::divide, {in.splat(part, {}, 1), in.splat(part, {}, 3)});
  return {in.apply(Op::power, {in.operand(0), in.broadcast(in.convert(third, z.element), z.dims)})};
}

/// StableHLO counts a predicate as one bit, with the first element lowest. HLO cannot cast those.
Ids import_bitcast(OpImport& in) {
  in.expect_operands(1);
  const Shape& from = in.array_shape(in.operand(0));
  const Shape& to = *in.result_shape();
  const bool packs = from.element == ElementType::pred;
  if (&from == &to) return in.operands();
  if (packs == (to.element == ElementType::pred)) return import_directly(in);

  const Shape& bits = packs ? from : to;
  const Shape& numbers = packs ? to : from;
  const int width = info(numbers.element).bits;
  const std::optional<ElementType> as_wide = type_named(fmt::format("u{}", width));
  if (!as_wide || is_complex(numbers.element) || bits.dims != joined({numbers.dims, {width}})) {
    refuse("it cannot cast {} to {}", to_string(from), to_string(to));
  }
  const ElementType word = *as_wide;
  const Shape* words = in.array(word, numbers.dims);
  const Id places =
      in.add(Op::iota, in.array(word, bits.dims), {}, {{Attr::index, {numbers.rank()}}});
  if (packs) {
    const Id shifted = in.apply(Op::shift_left, {in.convert(in.operand(0), word), places});
    return {in.add(Op::bitcast_convert, &to, {sum(in, shifted, {numbers.rank()})})};
  }
  const Id spread = in.broadcast(in.add(Op::bitcast_convert, words, in.operands()), bits.dims,
                                 counting(numbers.rank()));
  const Id shifted = in.apply(Op::shift_right_logical, {spread, places});
  return {in.convert(in.apply(Op::bit_and, {shifted, in.splat(word, bits.dims, 1)}), to.element)};
}

/// The third operand holds the result's sizes, which HLO's op takes from its shape instead.
Ids import_rng(OpImport& in) {
  in.expect_operands(3);
  const Shape* shape = shape_from_operand(in, 2);
  return {in.add(Op::rng, shape, {in.operand(0), in.operand(1)}, read_fields(in))};
}

}  // namespace

std::span<const Row> elementwise_rows() {
  using enum Field::Form;
  constexpr auto plain = import_elementwise;
  // clang-format off
  static const Row rows[] = {
      {"stablehlo.constant",               import_constant},
      {"arith.constant",                   import_constant},
      {"stablehlo.abs",                    plain, Op::abs},
      {"stablehlo.add",                    plain, Op::add},
      {"stablehlo.and",                    plain, Op::bit_and},
      {"stablehlo.atan2",                  plain, Op::atan2},
      {"stablehlo.ceil",                   plain, Op::ceil},
      {"stablehlo.complex",                plain, Op::complex},
      {"stablehlo.cosine",                 plain, Op::cosine},
      {"stablehlo.count_leading_zeros",    plain, Op::count_leading_zeros},
      {"stablehlo.divide",                 plain, Op::divide},
      {"stablehlo.exp2",                   plain, Op::exp2},
      {"stablehlo.exponential",            plain, Op::exponential},
      {"stablehlo.exponential_minus_one",  plain, Op::exponential_minus_one},
      {"stablehlo.floor",                  plain, Op::floor},
      {"stablehlo.fma",                    plain, Op::fma},
      {"stablehlo.imag",                   plain, Op::imag},
      {"stablehlo.is_finite",              plain, Op::is_finite},
      {"stablehlo.log",                    plain, Op::log},
      {"stablehlo.log2",                   plain, Op::log2},
      {"stablehlo.log_plus_one",           plain, Op::log_plus_one},
      {"stablehlo.logistic",               plain, Op::logistic},
      {"stablehlo.multiply",               plain, Op::multiply},
      {"stablehlo.negate",                 plain, Op::negate},
      {"stablehlo.not",                    plain, Op::bit_not},
      {"stablehlo.or",                     plain, Op::bit_or},
      {"stablehlo.popcnt",                 plain, Op::popcnt},
      {"stablehlo.power",                  plain, Op::power},
      {"stablehlo.real",                   plain, Op::real},
      {"stablehlo.remainder",              plain, Op::remainder},
      {"stablehlo.round_nearest_afz",      plain, Op::round_nearest_afz},
      {"stablehlo.round_nearest_even",     plain, Op::round_nearest_even},
      {"stablehlo.rsqrt",                  plain, Op::rsqrt},
      {"stablehlo.select",                 plain, Op::select},
      {"stablehlo.shift_left",             plain, Op::shift_left},
      {"stablehlo.shift_right_arithmetic", plain, Op::shift_right_arithmetic},
      {"stablehlo.shift_right_logical",    plain, Op::shift_right_logical},
      {"stablehlo.sign",                   plain, Op::sign},
      {"stablehlo.sine",                   plain, Op::sine},
      {"stablehlo.sqrt",                   plain, Op::sqrt},
      {"stablehlo.subtract",               plain, Op::subtract},
      {"stablehlo.tan",                    plain, Op::tan},
      {"stablehlo.tanh",                   plain, Op::tanh},
      {"stablehlo.xor",                    plain, Op::bit_xor},
      {"stablehlo.reduce_precision",       plain, Op::reduce_precision, {
          {"exponent_bits",        Attr::exponent_bits, number},
          {"mantissa_bits",        Attr::mantissa_bits, number}}},
      {"stablehlo.compare",                import_compare, Op::compare, {
          {"comparison_direction", Attr::direction,     keyword}}},
      {"stablehlo.convert",                import_convert,  Op::convert},
      {"stablehlo.maximum",                import_extremum, Op::maximum},
      {"stablehlo.minimum",                import_extremum, Op::minimum},
      {"stablehlo.clamp",                  import_clamp},
      {"stablehlo.cbrt",                   import_cbrt,     Op::cbrt},
      {"stablehlo.bitcast_convert",        import_bitcast,  Op::bitcast_convert},

      {"stablehlo.rng",                    import_rng,      Op::rng, {
          {"rng_distribution",     Attr::distribution,  keyword}}},
      {"stablehlo.rng_bit_generator",      import_directly, Op::rng_bit_generator, {
          {"rng_algorithm",        Attr::algorithm,     keyword}}},
      {"mhlo.xla.rng_get_and_update_state", import_directly, Op::rng_get_and_update_state},
      {"mhlo.stochastic_convert",          import_directly, Op::stochastic_convert},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
