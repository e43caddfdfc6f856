// Generators for elementwise ops.
#include <cmath>
#include <utility>

#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

Value compared(Scope& s, const Value& x) {
  const char* direction = is_complex(x.element) ? s.rng.among({"EQ", "NE"})
                                                : s.rng.among({"EQ", "NE", "LT", "LE", "GT", "GE"});
  return s.add({pred, x.dims}, "compare", {x, s.like(x)}, 1,
               fmt::format("direction={}", direction));
}

void logic(Scope& s, Value x) {
  if (is_inexact(x.element)) return;
  if (s.rng.one_in(4)) return s.offer(s.add(x, "not", {x}, kAny));
  const char* op = x.element == pred && s.rng.one_in(4) ? s.rng.among({"add", "multiply"})
                                                        : s.rng.among({"and", "or", "xor"});
  s.offer(s.binary(op, x, s.like(x)));
}

void sum(Scope& s, Value x) {
  if (x.element == pred) return logic(s, x);
  const double half = exact_limit(x.element) / 2;
  const Value y = s.fit(s.like(x), half);
  x = s.fit(x, half);
  s.offer(s.binary(s.rng.among({"add", "subtract"}), x, y, x.bound + y.bound));
}

void multiply(Scope& s, Value x) {
  if (x.element == pred) return logic(s, x);
  const double root = std::sqrt(exact_limit(x.element));
  x = s.fit(x, root);
  const Value y = s.rng.one_in(5) ? x : s.fit(s.like(x), root);
  s.offer(s.binary("multiply", x, y, x.bound * y.bound));
}

void extreme(Scope& s, Value x) {
  if (is_complex(x.element)) return;
  const Value y = s.like(x);
  s.offer(s.add(x, s.rng.among({"maximum", "minimum"}), {x, y}, std::max(x.bound, y.bound)));
}

void with_constant(Scope& s, Value x) {
  if (x.element == pred || is_complex(x.element)) return;
  x = s.fit(x, exact_limit(x.element) / 3);
  const Value y = s.splat(x, s.rng.between(is_unsigned(x.element) ? 0 : -1, 2));
  const char* op = s.rng.among({"add", "subtract", "multiply", "maximum", "minimum"});
  const double bound = std::max(2 * x.bound, x.bound + 2);
  s.offer(s.rng.one_in(2) ? s.binary(op, x, y, bound) : s.binary(op, y, x, bound));
}

void change_sign(Scope& s, Value x) {
  if (!is_float(x.element) && !is_signed(x.element)) return;
  s.offer(s.add(x, s.rng.among({"negate", "abs", "sign", "copy"}), {x}, x.bound));
}

void integer_op(Scope& s, Value x) {
  if (!is_integer(x.element)) x = s.convert(x, s.rng.among({s4, s8, s32, s64, u4, u16, u32, u64}));
  if (s.rng.one_in(5)) {
    return s.offer(s.add(x, s.rng.among({"popcnt", "count-leading-zeros"}), {x}, kAny));
  }
  if (info(x.element).bits >= 32 && s.rng.one_in(2)) {
    x = s.binary("multiply", x, s.splat(x, 1'640'531'527));
  }
  const Value y = s.rng.one_in(2) ? s.like(x) : s.splat(x, s.rng.between(0, 7));
  s.offer(s.binary(s.rng.among({"divide", "remainder", "shift-left", "shift-right-logical",
                                "shift-right-arithmetic", "mulhi", "power"}),
                   x, y));
}

void compare(Scope& s, Value x) { s.offer(compared(s, x)); }

void select(Scope& s, Value x) {
  const Value condition =
      s.rng.one_in(2) ? compared(s, x) : s.like({pred, s.rng.one_in(4) ? Ints{} : x.dims});
  const Value y = s.like(x);
  s.offer(s.add(x, "select", {condition, x, y}, std::max(x.bound, y.bound)));
}

void convert(Scope& s, Value x) { s.offer(s.convert(x, s.rng.element())); }

void bitcast(Scope& s, Value x) {
  if (x.element == pred || is_complex(x.element)) return;
  x = s.without_negative_zeros(x);
  ArrayType to{s.rng.among({s4, u4, s8, u8, s16, u32, s32, u64}), x.dims};
  const int from_size = info(x.element).bits, to_size = info(to.element).bits;
  if (to_size < from_size) to.dims.push_back(from_size / to_size);
  if (to_size > from_size) {
    if (x.rank() == 0 || x.dims.back() != to_size / from_size) return;
    to.dims.pop_back();
  }
  s.offer(s.add(to, "bitcast-convert", {x}, kAny));
}

void round_quarters(Scope& s, Value x) {
  if (!is_float(x.element)) return;
  const Value quarters = s.rng.one_in(2) ? s.binary("multiply", x, s.splat(x, "0.25"))
                                         : s.binary("divide", x, s.splat(x, 4));
  s.offer(s.add(x, s.rng.among({"floor", "ceil", "round-nearest-afz", "round-nearest-even"}),
                {quarters}, x.bound));
}

/// Adds a function and rounds its result. For these few arguments no result is near a half, so
/// every implementation rounds to the same whole number.
void round_function(Scope& s, Value x) {
  if (x.element != f32 && x.element != f64) return;
  x = s.fit(x, 4);
  const auto positive = [&](const Value& y) {
    const Value size = s.add(y, "abs", {y}, y.bound);
    return s.binary("add", s.binary("add", size, size), s.splat(y, 1));
  };
  Value y;
  if (s.rng.one_in(3)) {
    y = s.binary("divide", x, positive(s.fit(s.like(x), 100)));
  } else if (s.rng.one_in(2)) {
    y = s.add(x, s.rng.among({"log", "log-plus-one", "sqrt", "rsqrt"}), {positive(x)}, kAny);
  } else {
    y = s.add(x, s.rng.among({"exponential", "exponential-minus-one", "tanh", "logistic", "sine"}),
              {x}, kAny);
  }
  s.offer(s.add(x, "round-nearest-even", {s.binary("multiply", y, s.splat(x, 4))}, 220));
}

/// Sends NaN and infinity through arithmetic, which must keep them, and then replaces them.
void not_finite(Scope& s, Value x) {
  if (!is_float(x.element) || info(x.element).bits < 16) return;
  const double half = exact_limit(x.element) / 2;
  x = s.fit(x, half);
  const Value special = s.splat(x, s.rng.among({"nan", "inf", "-inf"}));
  const Value mixed = s.add(x, "select", {compared(s, x), special, x}, kAny);
  const Value y = s.fit(s.like(x), half);
  const Value z = s.binary(s.rng.among({"maximum", "minimum", "add"}), y, mixed);
  const Value finite = s.add({pred, x.dims}, "is-finite", {z}, 1);
  s.offer(s.add(x, "select", {finite, z, s.splat(x, 1)}, x.bound + y.bound));
}

void make_complex(Scope& s, Value x) {
  if (x.element != f32 && x.element != f64) return;
  const double half = exact_limit(x.element) / 2;
  const Value y = s.fit(s.like(x), half);
  x = s.fit(x, half);
  s.offer(s.add({x.element == f32 ? c64 : c128, x.dims}, "complex", {x, y}, x.bound + y.bound));
}

void count_up(Scope& s, Value x) {
  if (x.rank() == 0 || x.element == pred) return;
  const int64_t dim = s.rng.below(x.rank());
  if (static_cast<double>(x.dims[dim]) > exact_limit(x.element)) return;
  const Value counts = s.iota(x, dim);
  s.offer({counts, counts.id, is_integer(x.element) ? kAny : counts.bound});
}

void random_bits(Scope& s, Value x) {
  const bool is_philox = s.rng.one_in(2);
  const Value seed = s.like({u64, {is_philox ? s.rng.between(2, 3) : 2}});
  const Values results = {{seed}, {{s.rng.among({u32, u32, s32, u64}), x.dims}}};
  for (const Value& result :
       s.add_tuple(results, "rng-bit-generator", {seed.id},
                   is_philox ? "algorithm=rng_philox" : "algorithm=rng_three_fry")) {
    s.offer(result);
  }
}

/// Adds so many elementwise ops that they may not fit in one kernel.
void chain(Scope& s, Value x) {
  constexpr Generator kLinks[] = {{sum, 4},         {multiply, 1}, {with_constant, 2},
                                  {change_sign, 1}, {logic, 2},    {select, 1}};
  if (s.depth > 0 || x.elements() > 1000) return;
  Values earlier = std::exchange(s.available, {x, s.like(x)});
  for (int64_t links = s.rng.between(10, s.rng.one_in(20) ? 400 : 50); links > 0; --links) {
    run_generator(s, s.available.back(), kLinks);
  }
  earlier.push_back(s.available.back());
  s.available = std::move(earlier);
}

constexpr Generator kArithmeticGenerators[] = {
    {sum, 24, views | rows | state | spmd},
    {multiply, 12, rows},
    {extreme, 5},
    {with_constant, 6},
    {change_sign, 5, views | state},
    {logic, 4},
    {integer_op, 6},
    {compare, 2},
    {select, 6},
    {convert, 6, rows},
    {bitcast, 3},
    {round_quarters, 3},
    {round_function, 8},
    {not_finite, 2},
    {make_complex, 3},
    {count_up, 1},
    {random_bits, 1},
    {chain, 2},
};

}  // namespace

std::span<const Generator> arithmetic_generators() { return kArithmeticGenerators; }

}  // namespace hlod::fuzz
