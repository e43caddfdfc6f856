// Element types, small floats and elementary functions.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <random>

#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

using enum ElementType;

template <class T>
Array array_of(ElementType type, const std::vector<T>& values) {
  return {{type, {std::ssize(values)}},
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
}

Array mapped(std::string_view op, const Array& input, ElementType to,
             const compiler::Options& options) {
  const std::string module =
      fmt::format("HloModule m ENTRY e {{ x = {} parameter(0)  r = {} {}(x) }}",
                  to_string(input.type), to_string({to, input.type.dims}), op);
  return run(compile(module, options), {input})[0];
}

TEST_CASE("every type is found by its name and by its number") {
  for (const TypeInfo& type : all_types()) {
    CAPTURE(std::string(type.name));
    CHECK(type_named(type.name) == type.type);
    CHECK(type_numbered(static_cast<int>(type.type)) == type.type);
    CHECK(info(type.arithmetic).arithmetic == type.arithmetic);
  }
  CHECK_FALSE(type_named("f31"));
  for (const int64_t number : {-1, 0, 14, 256 + 11}) CHECK_FALSE(type_numbered(number));
}

TEST_CASE("each small float has the range of its specification") {
  const auto [type, smallest, largest, nans, overflows_to_infinity] =
      GENERATE(table<ElementType, double, double, int, bool>({
          {f16, 0x1p-24, 65504, 2046, true},
          {bf16, 0x1p-133, 0x1.fep127, 254, true},
          {f8e5m2, 0x1p-16, 57344, 6, true},
          {f8e4m3, 0x1p-9, 240, 14, true},
          {f8e3m4, 0x1p-6, 15.5, 30, true},
          {f8e4m3fn, 0x1p-9, 448, 2, false},
          {f8e4m3fnuz, 0x1p-10, 240, 1, false},
          {f8e4m3b11fnuz, 0x1p-13, 30, 1, false},
          {f8e5m2fnuz, 0x1p-17, 57344, 1, false},
      }));
  CAPTURE(std::string(info(type).name));
  double highest = 0;
  int nans_seen = 0;
  for (int bits = 0; bits < 1 << info(type).bits; ++bits) {
    const float value = decode_small_float(type, bits);
    nans_seen += std::isnan(value) ? 1 : 0;
    if (std::isfinite(value)) highest = std::max<double>(highest, value);
  }
  CHECK(decode_small_float(type, 1) == smallest);
  CHECK(highest == largest);
  CHECK(nans_seen == nans);
  const float beyond = decode_small_float(type, encode_small_float(type, 2 * largest));
  CHECK((overflows_to_infinity ? std::isinf(beyond) : std::isnan(beyond)));
}

TEST_CASE("every small float survives a round trip, and what lies between rounds to nearest even") {
  const ElementType type =
      GENERATE(f16, bf16, f8e5m2, f8e4m3, f8e3m4, f8e4m3fn, f8e4m3fnuz, f8e4m3b11fnuz, f8e5m2fnuz);
  CAPTURE(std::string(info(type).name));
  std::vector<float> wide, nearest;
  for (int bits = 1; std::isfinite(decode_small_float(type, bits + 1)); ++bits) {
    const float low = decode_small_float(type, bits), high = decode_small_float(type, bits + 1);
    if (!std::isnormal(low)) continue;
    const float middle = low + (high - low) / 2;
    wide.insert(wide.end(),
                {-low, std::nextafter(middle, low), middle, std::nextafter(middle, high)});
    nearest.insert(nearest.end(), {-low, low, bits % 2 == 0 ? low : high, high});
  }
  const Arrays expected = {array_of(f32, nearest)};

  std::vector<float> encoded;
  for (const float x : wide)
    encoded.push_back(decode_small_float(type, encode_small_float(type, x)));
  CHECK(difference({array_of(f32, encoded)}, expected) == "");
  for (const compiler::Options& options : configurations()) {
    CAPTURE(label(options));
    const Array narrow = mapped("convert", array_of(f32, wide), type, options);
    CHECK(difference({mapped("convert", narrow, f32, options)}, expected) == "");
  }
}

/// The numbers at which rounding to a small float changes its result, and their neighbours.
template <class T>
std::vector<T> around_each_step(ElementType type) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> marks = {0, Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (int bits = 0; bits < 1 << info(type).bits; bits += info(type).bits > 8 ? 37 : 1) {
    const double value = std::abs(decode_small_float(type, bits));
    if (!std::isfinite(value)) continue;
    const int exponent = value == 0 ? INT_MIN : std::ilogb(value);
    const int lowest = (info(type).signs == Signs::positive ? 0 : 1) - info(type).exponent_bias;
    const double half = std::ldexp(0.5, std::max(exponent, lowest) - info(type).mantissa_bits);
    marks.insert(marks.end(), {static_cast<T>(value), static_cast<T>(value + half)});
  }
  std::vector<T> values;
  for (const T mark : marks) {
    for (const T x : {std::nextafter(mark, T{0}), mark, std::nextafter(mark, Limits::infinity())}) {
      values.insert(values.end(), {x, -x});
    }
  }
  return values;
}

/// Every pair of a one-byte type's values, or a sample of them if there are many.
Arrays pairs_of(ElementType type) {
  const int count = 1 << info(type).bits;
  std::vector<uint8_t> left, right;
  for (int i = 0; i < count * count; i += count > 64 ? 13 : 1) {
    left.push_back(i / count);
    right.push_back(i % count);
  }
  return {array_of(type, left), array_of(type, right)};
}

/// Applies each op, which is written as "RESULT-TYPE OP(OPERANDS)", to the arrays a, b and so on.
void check_against_reference(const std::vector<std::string>& ops, const Arrays& inputs) {
  std::string module = "HloModule m ENTRY e {\n", types, names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    module += fmt::format("{:c} = {} parameter({})\n", 'a' + i, to_string(inputs[i].type), i);
  }
  for (size_t i = 0; i < ops.size(); ++i) {
    module += fmt::format("r{} = {}\n", i, ops[i]);
    types += (i > 0 ? ", " : "") + ops[i].substr(0, ops[i].find(' '));
    names += fmt::format("{}r{}", i > 0 ? ", " : "", i);
  }
  module += fmt::format("ROOT all = ({}) tuple({}) }}", types, names);
  const Arrays expected = reference_results(module, inputs);
  for (const Level level : {Level::eager, Level::o1}) {
    CAPTURE(module, name(level));
    CHECK(difference(run(compile(module, {.level = level}), inputs), expected) == "");
  }
}

TEST_CASE("f32 and f64 round to each small float as in the reference, at compile time too") {
  for (const TypeInfo& type : all_types()) {
    if (!is_float(type.type) || type.bits > 16) continue;
    const std::vector<double> doubles = around_each_step<double>(type.type);
    const std::vector<float> floats = around_each_step<float>(type.type);
    check_against_reference({fmt::format("{}[{}] convert(a)", type.name, floats.size()),
                             fmt::format("{}[{}] convert(b)", type.name, doubles.size())},
                            {array_of(f32, floats), array_of(f64, doubles)});
    CAPTURE(std::string(type.name));
    CHECK(std::ranges::all_of(doubles, [&](double x) {
      return encode_small_float(type.type, x) ==
             reference::rounded(type.type, reference::Real{x}).bits;
    }));
  }
}

TEST_CASE("ops on the narrowest types agree with the reference") {
  for (const TypeInfo& type : all_types()) {
    if (type.bits == 0 || type.bits > 8 || type.arithmetic == type.type) continue;
    const Arrays inputs = pairs_of(type.type);
    const int64_t count = inputs[0].type.elements();
    std::vector<std::string> ops;
    const auto add = [&](std::string_view result, std::initializer_list<std::string_view> each) {
      for (const auto op : each) ops.push_back(fmt::format("{}[{}] {}", result, count, op));
    };
    add("f32", {"convert(a)"});
    add("s2", {"convert(a)"});
    add("pred", {"compare(a, b), direction=LT"});
    add(type.name, {"subtract(a, b)", "divide(a, b)"});
    if (is_float(type.type)) {
      add("pred", {"compare(a, b), direction=LT, type=TOTALORDER"});
    } else {
      add(type.name, {"multiply(a, b)", "minimum(a, b)", "remainder(a, b)", "power(a, b)", "not(a)",
                      "shift-left(a, b)", "shift-right-logical(a, b)", "mulhi(a, b)", "popcnt(a)",
                      "shift-right-arithmetic(a, b)", "count-leading-zeros(a)"});
    }
    if (type.bits > 1) ops.push_back(fmt::format("u1[{},{}] bitcast-convert(a)", count, type.bits));
    if (type.bits > 1) add(type.name, {fmt::format("bitcast-convert(r{})", ops.size() - 1)});
    check_against_reference(ops, inputs);
  }
}

struct Function {
  std::string op;
  long double (*exact)(long double);
  double most_ulps;
};

/// Normal numbers of every size, and many more where the functions bend.
template <class T>
std::vector<T> sample() {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(1);
  const auto fraction = [&] { return std::ldexp(static_cast<double>(random() >> 11), -53); };
  std::vector<T> values;
  for (int i = 0; i < 1500; ++i) {
    const T sign = i % 2 == 0 ? 1 : -1;
    const auto exponent = static_cast<int>(fraction() * (2 * Limits::max_exponent - 3));
    values.push_back(sign * std::ldexp(1 + fraction(), exponent + Limits::min_exponent - 1));
    values.push_back(sign * std::ldexp(fraction(), i % 14 - 3));
    values.push_back(sign * fraction() * Limits::max_exponent * 0.7);
    values.push_back(sign * (1 + std::ldexp(fraction() - 0.5, -(i / 2 % 20))));
  }
  return values;
}

template <class T>
double ulps_between(long double actual, long double exact) {
  using Limits = std::numeric_limits<T>;
  const T rounded = static_cast<T>(exact);
  if (actual == rounded || (std::isnan(actual) && std::isnan(exact))) return 0;
  if (actual == 0 && std::abs(exact) < 2 * Limits::min()) return 0;  // Flushed.
  if (!std::isfinite(actual) || !std::isfinite(rounded)) return Limits::infinity();
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

template <class T>
void check_accuracy(const Function& function, ElementType type) {
  const std::vector<T> inputs = sample<T>();
  for (const compiler::Options& options : configurations()) {
    const Array outputs = mapped(function.op, array_of(type, inputs), type, options);
    std::pair<double, double> worst;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double ulps = ulps_between<T>(outputs.at(i).real(), function.exact(inputs[i]));
      worst = std::max(worst, {ulps, inputs[i]});
    }
    INFO(fmt::format("{} of {} {}, at {}", function.op, info(type).name, worst.second,
                     label(options)));
    CHECK(worst.first <= function.most_ulps);
  }
}

TEST_CASE("elementary functions are close to the long double ones over their whole range") {
  const Function function = GENERATE(values<Function>({
      {"sqrt", sqrtl, 0.5},
      {"rsqrt", [](long double x) { return 1 / sqrtl(x); }, 2},
      {"cbrt", cbrtl, 4},
      {"exponential", expl, 2},
      {"exponential-minus-one", expm1l, 2},
      {"log", logl, 2},
      {"log-plus-one", log1pl, 2},
      {"logistic", [](long double x) { return 1 / (1 + expl(-x)); }, 3},
      {"tanh", tanhl, 3},
      {"erf", erfl, 2},
      {"sine", sinl, 2},
      {"cosine", cosl, 2},
      {"tan", tanl, 2},
      {"asin", asinl, 2},
      {"acos", acosl, 2},
      {"sinh", sinhl, 2},
      {"cosh", coshl, 2},
      {"asinh", asinhl, 2},
      {"acosh", acoshl, 2},
      {"atanh", atanhl, 2},
  }));
  check_accuracy<float>(function, f32);
  check_accuracy<double>(function, f64);
}

}  // namespace
}  // namespace hlod::testing
