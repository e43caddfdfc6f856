// Generators whose floats are not whole numbers. No other generator could keep such a value exact,
// so it becomes a result of the module. There it must have the reference evaluator's bits if each
// step has one right answer. Otherwise it must lie within the accuracy that the evaluator gives it.

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

/// This keeps the evaluator's quadratic transforms quick, and the errors of sums small.
constexpr int64_t kLongestRow = 140;

ElementType any_float(Random& rng) {
  for (;;) {
    const ElementType type = rng.any_element();
    if (is_float(type)) return type;
  }
}

/// Turns `x` into whole numbers of magnitude up to 4, in a float or complex type of at least `bits`
/// bits.
Value small_floats(Scope& s, const Value& x, int bits) {
  const bool suits = is_inexact(x.element) && info(x.element).bits >= bits;
  return s.fit(suits ? x : s.convert(x, s.rng.among({f32, f32, f64})), 4);
}

Value complex_from(Scope& s, const Value& x) {
  const ElementType part = s.rng.among({f32, f64});
  const Value real = s.fit(s.convert(x, part), 2), imaginary = s.fit(s.like(real), 2);
  return s.add({part == f32 ? c64 : c128, x.dims}, "complex", {real, imaginary}, 4);
}

/// Makes multiples of 1/2, shifted so that no real or imaginary part is zero. A zero's sign could
/// differ, and branch cuts lie along the axes.
Value off_axis(Scope& s, const Value& x, const std::string& imaginary_shift = "0.25") {
  const Value halves = s.binary("multiply", s.fit(x, 4), s.splat(x, "0.5"));
  const std::string shift =
      is_complex(x.element) ? "constant((0.25, " + imaginary_shift + "))" : "constant(0.25)";
  return s.binary("add", halves, s.broadcast(s.add({x.element, {}}, shift, {}, kAny), x.dims, {}));
}

/// Adds a few correctly rounded ops. A multiplication comes last, so that no addition can fuse with
/// it.
void fractions(Scope& s, Value x) {
  if (!is_float(x.element)) x = s.convert(x, any_float(s.rng));
  const auto divisor = [&] { return off_axis(s, s.like(x)); };
  x = s.binary("divide", x, divisor());
  for (int64_t steps = s.rng.between(0, 4); steps > 0; --steps) {
    switch (s.rng.below(5)) {
      case 0: x = s.add({any_float(s.rng), x.dims}, "convert", {x}, kAny); break;
      case 1: x = s.add(x, "sqrt", {s.add(x, "abs", {x}, kAny)}, kAny); break;
      case 2: x = s.binary(s.rng.among({"remainder", "divide", "maximum"}), x, divisor()); break;
      case 3: x = s.binary(s.rng.among({"add", "subtract"}), x, divisor()); break;
      default:
        x = s.add(x, "reduce-precision", {x}, kAny,
                  fmt::format("exponent_bits={}, mantissa_bits={}", s.rng.between(2, 11),
                              s.rng.between(1, 12)));
    }
  }
  if (s.rng.one_in(2)) x = s.binary("multiply", x, s.rng.one_in(2) ? x : divisor());
  s.add_result(x);
  const ElementType integer = s.rng.among({s4, s8, s16, s32, s64, u4, u8, u16, u32, u64});
  if (s.rng.one_in(2)) s.offer(s.add({integer, x.dims}, "convert", {x}, kAny));
}

/// Turns integers of any size into floats, by conversion or by a bitcast.
void round_integers(Scope& s, Value x) {
  if (!is_integer(x.element)) return;
  if (info(x.element).bits >= 32) x = s.binary("multiply", x, s.splat(x, 1'640'531'527));
  const ElementType to = any_float(s.rng);
  const bool by_bits = info(to).bits == info(x.element).bits && s.rng.one_in(2);
  s.add_result(s.add({to, x.dims}, by_bits ? "bitcast-convert" : "convert", {x}, kAny));
}

/// Computes in one of the types that have too few values for the other generators.
void few_values(Scope& s, Value x) {
  if (is_complex(x.element)) return;
  const ElementType type =
      s.rng.among({s1, s2, u1, u2, f4e2m1fn, f6e2m3fn, f6e3m2fn, f8e5m3fnu, f8e8m0fnu});
  const auto narrowed = [&](const Value& wide) {
    return s.add({type, x.dims}, "convert", {s.without_negative_zeros(wide)}, kAny);
  };
  Value y = narrowed(x);
  for (int64_t steps = s.rng.between(0, 2); steps > 0; --steps) {
    y = s.binary(s.rng.among({"add", "multiply", "maximum"}), y, narrowed(s.like(x)));
  }
  s.add_result(y);
  s.offer(s.add({s32, x.dims}, "convert", {y}, kAny));
}

void stochastic_convert(Scope& s, Value x) {
  if (!is_float(x.element)) return;
  Value random = s.like({unsigned_of_size(byte_size(x.element)), x.dims});
  const uint64_t large = 0x9E37'79B9'7F4A'7C15 >> (64 - info(x.element).bits);
  random = s.binary("multiply", random, s.splat(random, std::to_string(large)));
  s.offer(s.add({s.rng.among({s8, s16, s32, s64}), x.dims}, "stochastic-convert",
                {off_axis(s, x), random}, kAny));
}

void function(Scope& s, Value x) {
  if (s.rng.one_in(4)) x = complex_from(s, x);
  x = off_axis(s, small_floats(s, x, 8));
  if (s.rng.one_in(5)) {
    // Eighths in only one of the four parts keep a complex atan2 off its poles and branch cuts.
    const Value y = off_axis(s, s.like(x), "0.125");
    return s.add_result(s.binary(s.rng.among({"power", "atan2", "divide"}), x, y));
  }
  if (s.rng.one_in(8)) {
    if (!is_complex(x.element))
      return s.add_result(s.add(x, s.rng.among({"cbrt", "erf"}), {x}, kAny));
    if (s.rng.one_in(2)) return s.add_result(s.add(x, "sign", {x}, kAny));
    return s.add_result(s.add({component_type(x.element), x.dims}, "abs", {x}, kAny));
  }
  const char* op = s.rng.among({"sqrt", "rsqrt", "exponential", "exponential-minus-one", "log",
                                "log-plus-one", "logistic", "sine", "cosine", "tan", "asin", "acos",
                                "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"});
  s.add_result(s.add(x, op, {x}, kAny));
}

void fft(Scope& s, Value x) {
  if (x.rank() == 0 || std::ranges::max(x.dims) > kLongestRow || x.elements() > 2000) return;
  x = small_floats(s, x, 32);
  const ElementType part = component_type(x.element), whole = part == f32 ? c64 : c128;
  Ints lengths(x.dims.end() - s.rng.between(1, std::min(x.rank(), 3)), x.dims.end());
  ArrayType result{whole, x.dims};
  const char* type = s.rng.among({"FFT", "IFFT"});
  if (x.element == part && s.rng.one_in(2)) {
    type = "RFFT";
    if (lengths.back() > 0) result.dims.back() = lengths.back() / 2 + 1;
  } else {
    x = s.convert(x, whole);
    if (lengths.back() > 1 && s.rng.one_in(3)) {
      type = "IRFFT";
      result.element = part;
      result.dims.back() = lengths.back() = 2 * lengths.back() - s.rng.between(1, 2);
    }
  }
  s.add_result(s.add(result, "fft", {x}, kAny,
                     fmt::format("fft_type={}, fft_length={}", type, braced(lengths))));
}

/// Makes square matrices that are well conditioned whichever triangle is read. The diagonal is 2,
/// and the magnitudes in the rest of a row add up to less than 1/2.
Value dominant_matrices(Scope& s, ElementType type, Ints dims, int64_t n) {
  dims.end()[-2] = dims.back() = n;
  const Value any = s.fit(s.like({type, dims}), 4);
  const Value small =
      s.binary("multiply", any, s.splat(any, n > 16 ? "0.0009765625" : "0.0078125"));
  const Value is_diagonal =
      s.add({pred, dims}, "compare",
            {s.iota({s32, dims}, any.rank() - 2), s.iota({s32, dims}, any.rank() - 1)}, 1,
            "direction=EQ");
  return s.add(any, "select", {is_diagonal, s.splat(any, 2), small}, kAny);
}

void triangular(Scope& s, Value x) {
  if (x.rank() < 2 || std::ranges::max(x.dims) > 70 || x.elements() > 2000) return;
  x = s.rng.one_in(4) ? complex_from(s, x) : small_floats(s, x, 32);
  const bool left = s.rng.one_in(2), lower = s.rng.one_in(2);
  const int64_t n = x.dims.end()[left ? -2 : -1];
  if (product(IntSpan(x.dims).first(x.rank() - 2)) * n * n > 5000) return;
  const Value a = dominant_matrices(s, x.element, x.dims, n);
  if (s.rng.one_in(3)) {
    return s.add_result(s.add(a, "cholesky", {a}, kAny, fmt::format("lower={}", lower)));
  }
  const bool unit = s.rng.one_in(3);
  s.add_result(
      s.add(x, "triangular-solve", {a, x}, kAny,
            fmt::format("left_side={}, lower={}, unit_diagonal={}, transpose_a={}", left, lower,
                        unit, s.rng.among({"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}))));
}

void batch_norm(Scope& s, Value x) {
  if (x.rank() == 0 || x.elements() == 0 || is_complex(x.element)) return;
  const int64_t dim = s.rng.below(x.rank());
  if (x.elements() / x.dims[dim] > 24) return;
  x = s.fit(small_floats(s, x, 16), 2);
  const auto per_feature = [&] { return s.fit(s.like({x.element, {x.dims[dim]}}), 2); };
  const Value scale = per_feature(), other = per_feature(), root = per_feature();
  const Value variance = s.binary("multiply", root, root);
  const std::string attributes = fmt::format("epsilon=1, feature_index={}", dim);
  if (s.rng.one_in(3)) {
    return s.add_result(s.add(x, "batch-norm-inference", {x, scale, other, per_feature(), variance},
                              kAny, attributes));
  }
  Values operands = {x, scale, other};
  const bool is_gradient = s.rng.one_in(2);
  if (is_gradient) operands.insert(operands.end(), {variance, s.fit(s.like(x), 1)});
  const char* op = is_gradient ? "batch-norm-grad" : "batch-norm-training";
  for (const Value& result : s.add_tuple({x, scale, scale}, op, ids(operands), attributes)) {
    s.add_result(result);
  }
}

constexpr Generator kInexactGenerators[] = {
    {fractions, 8}, {round_integers, 3}, {stochastic_convert, 1}, {function, 12},
    {fft, 3},       {triangular, 3},     {batch_norm, 2},         {few_values, 2},
};

}  // namespace

std::span<const Generator> inexact_generators() { return kInexactGenerators; }

}  // namespace hlod::fuzz
