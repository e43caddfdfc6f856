// Expanded ops and their kernels, held against their definitions.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

using Complex = std::complex<long double>;

Arrays evaluate(Level level, const std::string& body, const Arrays& inputs = {}) {
  const std::string module =
      "HloModule test\nsum { a = s32[] parameter(0) b = s32[] parameter(1) r = s32[] add(a, b) }\n"
      "sum_f32 { a = f32[] parameter(0) b = f32[] parameter(1) r = f32[] add(a, b) }\n"
      "same { a = s32[] parameter(0) }\n"
      "larger { a = s32[] parameter(0) b = s32[] parameter(1) p = pred[] compare(a, b), "
      "direction=GT\n"
      "  r = s32[] conditional(p, a, b), true_computation=same, false_computation=same }\n"
      "ENTRY main {\n" +
      body + "\n}";
  return run(compile(module, {.level = level}), inputs);
}

/// One instruction, whose operands are called a, b and so on.
Arrays run_op(Level level, const std::string& instruction, const Arrays& inputs) {
  std::string body;
  for (size_t i = 0; i < inputs.size(); ++i) {
    body += fmt::format("{:c} = {} parameter({})\n", static_cast<char>('a' + i),
                        to_string(inputs[i].type), i);
  }
  return evaluate(level, body + "r = " + instruction, inputs);
}

/// A c128 matrix.
struct Matrix {
  int64_t rows, columns;
  std::vector<std::complex<double>> values;

  template <class Element>
  Matrix(int64_t rows, int64_t columns, Element element) : rows(rows), columns(columns) {
    for (int64_t i = 0; i < rows * columns; ++i)
      values.emplace_back(element(i / columns, i % columns));
  }
  explicit Matrix(const Array& x)
      : Matrix(x.type.dims[0], x.type.dims[1],
               [&](int64_t i, int64_t j) { return x.at(i * x.type.dims[1] + j); }) {}

  Complex operator()(int64_t i, int64_t j) const { return values[i * columns + j]; }
  Array array() const {
    return {{ElementType::c128, {rows, columns}},
            {reinterpret_cast<const char*>(values.data()), values.size() * 16}};
  }
  Matrix adjoint() const {
    return {columns, rows, [&](int64_t i, int64_t j) { return std::conj((*this)(j, i)); }};
  }
  Matrix triangle(bool lower) const {
    return {rows, columns,
            [&](int64_t i, int64_t j) { return i == j || (i > j) == lower ? (*this)(i, j) : 0; }};
  }
  Matrix operator*(const Matrix& other) const {
    return {rows, other.columns, [&](int64_t i, int64_t j) {
              Complex total = 0;
              for (int64_t k = 0; k < columns; ++k) total += (*this)(i, k) * other(k, j);
              return total;
            }};
  }
  bool is_near(const Matrix& other) const {
    return std::ranges::equal(values, other.values,
                              [](auto x, auto y) { return std::abs(x - y) < 1e-9; });
  }
};

Matrix random_matrix(int64_t rows, int64_t columns, long double diagonal = 0) {
  std::mt19937 random(rows * 1000 + columns);
  std::uniform_real_distribution<long double> part(-1, 1);
  return {rows, columns, [&](int64_t i, int64_t j) {
            return Complex{part(random), part(random)} + (i == j ? diagonal : 0);
          }};
}

Matrix identity(int64_t n) {
  return {n, n, [](int64_t i, int64_t j) { return i == j ? 1.0 : 0.0; }};
}

Matrix fourier(int64_t n) {
  return {n, n, [&](int64_t i, int64_t j) {
            return std::polar(1.0L, -2 * std::numbers::pi_v<long double> * (i * j % n) / n);
          }};
}

TEST_CASE("a transform of any length is a product with the Fourier matrix") {
  const Level level = GENERATE(from_range(std::begin(kLevels), std::end(kLevels)));
  const int n = GENERATE(1, 2, 16, 30, 31, 37, 74);
  CAPTURE(level, n);
  const Matrix x = random_matrix(3, n);
  const auto fft = [&](std::string_view type, const std::string& shape, const Array& operand) {
    return run_op(level, fmt::format("{} fft(a), fft_type={}, fft_length={{3,{}}}", shape, type, n),
                  {operand})[0];
  };
  const std::string whole = to_string(x.array().type);
  const Array spectrum = fft("FFT", whole, x.array());
  CHECK(Matrix(spectrum).is_near(fourier(3) * x * fourier(n)));
  CHECK(Matrix(fft("IFFT", whole, spectrum)).is_near(x));

  const std::string reals = fmt::format("f64[3,{}]", n);
  const Array real = run_op(level, reals + " real(a)", {x.array()})[0];
  const Array half = fft("RFFT", fmt::format("c128[3,{}]", n / 2 + 1), real);
  CHECK(Matrix(half).is_near({3, n / 2 + 1, fourier(3) * Matrix(real) * fourier(n)}));
  CHECK(Matrix(fft("IRFFT", reals, half)).is_near(Matrix(real)));
}

TEST_CASE("a triangular solve undoes a product") {
  const bool left = GENERATE(false, true);
  const bool lower = GENERATE(false, true);
  const bool adjoint = GENERATE(false, true);
  CAPTURE(left, lower, adjoint);
  const Matrix a = random_matrix(19, 19, 5);
  const Matrix used = adjoint ? a.triangle(lower).adjoint() : a.triangle(lower);
  const Matrix x = left ? random_matrix(19, 21) : random_matrix(21, 19);
  const std::string solve =
      fmt::format("{} triangular-solve(a, b), left_side={}, lower={}, transpose_a={}",
                  to_string(x.array().type), left, lower, adjoint ? "ADJOINT" : "NO_TRANSPOSE");
  CHECK(Matrix(run_op(Level::o2, solve, {a.array(), (left ? used * x : x * used).array()})[0])
            .is_near(x));
}

TEST_CASE("factors multiply back to their matrix") {
  const Level level = GENERATE(from_range(std::begin(kLevels), std::end(kLevels)));
  const Matrix a = random_matrix(21, 21);
  const Matrix positive = a * a.adjoint();

  const Matrix u(run_op(level, "c128[21,21] cholesky(a)", {positive.triangle(false).array()})[0]);
  CHECK((u.is_near(u.triangle(false)) && (u.adjoint() * u).is_near(positive)));

  const Arrays qr = run_op(
      level, R"((c128[21,21], c128[21]) custom-call(a), custom_call_target="Qr")", {a.array()});
  const Matrix q(run_op(
      level,
      R"(c128[21,21] custom-call(a, b), custom_call_target="ProductOfElementaryHouseholderReflectors")",
      qr)[0]);
  CHECK((q * Matrix(qr[0]).triangle(false)).is_near(a));
  CHECK((q * q.adjoint()).is_near(identity(21)));

  const Arrays eigh = run_op(
      level,
      R"((c128[21,21], f64[21]) custom-call(a), custom_call_target="Eigh", backend_config="1,1,100,1e-6")",
      {positive.triangle(true).array()});
  const Matrix v(eigh[0]);
  CHECK((positive * v).is_near({21, 21, [&](int64_t i, int64_t j) {
                                  return v(i, j) * eigh[1].at(j);
                                }}));
  CHECK((v * v.adjoint()).is_near(identity(21)));
  for (int i = 1; i < 21; ++i) CHECK(eigh[1].at(i - 1).real() <= eigh[1].at(i).real());
}

TEST_CASE("a long running total is right, and takes linear work") {
  const Level level = GENERATE(from_range(std::begin(kLevels), std::end(kLevels)));
  const bool backward = GENERATE(false, true);
  constexpr int kLength = 300'001;  // Its square would never finish.
  const Arrays x = sample_inputs(std::vector<ArrayType>{{ElementType::s32, {kLength}}});
  const Array totals = run_op(
      level,
      fmt::format("s32[{0}] reduce-window(a, b), window={{size={0} pad={1}_{2}}}, to_apply=sum",
                  kLength, backward ? 0 : kLength - 1, backward ? kLength - 1 : 0),
      {x[0], literal("s32[] 0")})[0];
  Complex total = 0;
  int wrong = 0;
  for (int step = 0; step < kLength; ++step) {
    const int i = backward ? kLength - 1 - step : step;
    wrong += (total += x[0].at(i)) != totals.at(i);
  }
  CHECK(wrong == 0);
}

TEST_CASE("a reduction that no trip changes is done once") {
  const Level level = GENERATE(from_range(std::begin(kLevels), std::end(kLevels)));
  const Executable loop = compile(R"(HloModule test
    sum { a = s32[] parameter(0)  b = s32[] parameter(1)  r = s32[] add(a, b) }
    more {
      state = (s32[], s32[]) parameter(0)  i = s32[] get-tuple-element(state), index=0
      end = s32[] constant(300000000)  r = pred[] compare(i, end), direction=LT
    }
    step {
      state = (s32[], s32[]) parameter(0)  i = s32[] get-tuple-element(state), index=0
      x = s32[] get-tuple-element(state), index=1
      many = s32[10000000] iota(), iota_dimension=0  xs = s32[10000000] broadcast(x), dimensions={}
      few = s32[10000000] minimum(many, xs)  zero = s32[] constant(0)
      most = s32[] reduce(few, zero), dimensions={0}, to_apply=sum
      shift = s32[] constant(14)  gain = s32[] shift-right-logical(most, shift)
      next = s32[] add(i, gain)  r = (s32[], s32[]) tuple(next, x)
    }
    ENTRY main { state = (s32[], s32[]) parameter(0)  r = (s32[], s32[]) while(state), condition=more, body=step }
  )",
                                  {.level = level});
  // Each of 491,804 trips gains 9,999,999 / 2^14 = 610.
  CHECK(difference(run(loop, {literal("s32[] 0"), literal("s32[] 1")}),
                   {literal("s32[] 300000440"), literal("s32[] 1")}) == "");
}

TEST_CASE("equal rngs draw different numbers, from their distribution") {
  const Level level = GENERATE(from_range(std::begin(kLevels), std::end(kLevels)));
  const auto [name, mean, variance] =
      GENERATE(table<std::string, double, double>({{"uniform", 2, 1.0 / 3}, {"normal", 1, 9}}));
  const std::string draw = " = f32[20000] rng(a, b), distribution=rng_" + name + "\n";
  const Arrays drawn = evaluate(level, "a = f32[] constant(1)\nb = f32[] constant(3)\nx" + draw +
                                           "y" + draw + "r = (f32[20000], f32[20000]) tuple(x, y)");
  CHECK(drawn[0].bytes != drawn[1].bytes);
  long double offsets = 0, squares = 0;
  for (int i = 0; i < 20000; ++i) {
    offsets += drawn[0].at(i).real() - mean;
    squares += std::pow(drawn[0].at(i).real() - mean, 2);
  }
  CHECK(std::abs(offsets / 20000) < 0.03 * std::sqrt(variance));
  CHECK(std::abs(squares / 20000 / variance - 1) < 0.05);
}

TEST_CASE("small cases that can be worked by hand") {
  struct Case {
    std::string instruction;
    std::vector<std::string> inputs, results;
  };
  // clang-format off
  const Case cases[] = {
      // The generators' published answers for a zero key and counter.
      {"(u64[2], u32[2]) rng-bit-generator(a), algorithm=rng_three_fry", {"u64[2] {0, 0}"}, {"u64[2] {0, 1}", "u32[2] {1797259609, 2579123966}"}},
      {"(u64[3], u32[4]) rng-bit-generator(a), algorithm=rng_philox", {"u64[3] {0, 0, 0}"}, {"u64[3] {0, 1, 0}", "u32[4] {1713891541, 3781805453, 3159862348, 2600524760}"}},
      {"s8[3] stochastic-convert(a, b)", {"f16[3] {1.5, -1.5, 300}", "u16[3] {32768, 32767, 0}"}, {"s8[3] {1, -2, 127}"}},
      {"s4[4] bitcast-convert(a)", {"u16[] 61985"}, {"s4[4] {1, 2, 2, -1}"}},
      {"u8[1] bitcast-convert(a)", {"s4[1,2] {{-1, 2}}"}, {"u8[1] {47}"}},
      {"s64[2] mulhi(a, a)", {"s64[2] {-1, -9223372036854775808}"}, {"s64[2] {0, 4611686018427387904}"}},
      {"s32[] get-dimension-size(a), dimensions={1}", {"u8[1,2] {{0, 0}}"}, {"s32[] 2"}},
      {"f32[] reduce(a, b), dimensions={0}, to_apply=sum_f32", {"bf16[2] {256, 1}", "bf16[] 0"}, {"f32[] 257"}},
      {"s32[] reduce(a, b), dimensions={0}, to_apply=larger", {"s32[3] {4, 9, 2}", "s32[] 0"}, {"s32[] 9"}},
      {"s8[2] select(a, b, c)", {"pred[] false", "s8[2] {1, 2}", "s8[2] {3, 4}"}, {"s8[2] {3, 4}"}},
      {"f32[2,2] cholesky(a), lower=true", {"f32[2,2] {{1, 2}, {2, 1}}"}, {"f32[2,2] {{nan, nan}, {nan, nan}}"}},
      {"f32[2,2] cholesky(a), lower=true", {"f32[2,2] {{1, 1}, {1, 1}}"}, {"f32[2,2] {{nan, nan}, {nan, nan}}"}},
      {R"(bf16[2] custom-call(a), custom_call_target="hlod.Svd")", {"bf16[2,3] {{0, 1, 0}, {3, 0, -4}}"}, {"bf16[2] {5, 1}"}},
      {R"((f32[2], u32[2]) custom-call(a), custom_call_target="AwsNeuronTopK", backend_config="2")", {"f32[4] {1, 5, 7, 5}"}, {"f32[2] {7, 5}", "u32[2] {2, 1}"}},
      {R"(f32[2] custom-call(a), custom_call_target="AwsNeuronTransferWithStaticRing")", {"f32[2] {1, -0}"}, {"f32[2] {1, -0}"}},
      {R"(s32[2] custom-call(a), custom_call_target="AwsNeuronArgMax", backend_config="-1")", {"f32[2,3] {{1, 5, 5}, {9, 0, nan}}"}, {"s32[2] {1, 2}"}},
      {R"((f32[2], s32[2]) custom-call(a), custom_call_target="TopK")", {"f32[3] {1, 5, 5}"}, {"f32[2] {5, 5}", "s32[2] {1, 2}"}},
      {R"(f32[2] custom-call(a), custom_call_target="AwsNeuronSoftmax", backend_config="0")", {"f32[2] {999, 999}"}, {"f32[2] {0.5, 0.5}"}},
      {R"(f32[2] custom-call(a, b), custom_call_target="AwsNeuronSoftmaxBackward", backend_config="0")", {"f32[2] {4, 0}", "f32[2] {0.5, 0.5}"}, {"f32[2] {1, -1}"}},
      {R"(bf16[2] custom-call(a), custom_call_target="AwsNeuronGelu")", {"bf16[2] {1, 20}"}, {"bf16[2] {0.8413, 20}"}},
      {R"(bf16[2] custom-call(a), custom_call_target="AwsNeuronGeluBackward")", {"bf16[2] {1, 0}"}, {"bf16[2] {1.0833, 0.5}"}},
      {R"(u8[1,1,3,1] custom-call(a), custom_call_target="ResizeNearest", backend_config="\"00\"")", {"u8[1,1,2,1] {{{{1}, {2}}}}"}, {"u8[1,1,3,1] {{{{1}, {1}, {2}}}}"}},
      {R"(u8[1,1,3,1] custom-call(a), custom_call_target="ResizeNearest", backend_config="\"10\"")", {"u8[1,1,2,1] {{{{1}, {2}}}}"}, {"u8[1,1,3,1] {{{{1}, {2}, {2}}}}"}},
      {R"(f32[1,1,2,1] custom-call(a), custom_call_target="ResizeNearestGrad", backend_config="\"01\"")", {"f32[1,1,3,1] {{{{1}, {2}, {4}}}}"}, {"f32[1,1,2,1] {{{{1}, {6}}}}"}},
  };
  // clang-format on
  const auto arrays = [](const std::vector<std::string>& texts) {
    Arrays all;
    for (const std::string& text : texts) all.push_back(literal(text));
    return all;
  };
  for (const Level level : kLevels) {
    for (const auto& [instruction, inputs, results] : cases) {
      CAPTURE(level, instruction);
      CHECK(difference(run_op(level, instruction, arrays(inputs)), arrays(results)) == "");
    }
  }
}

}  // namespace
}  // namespace hlod::testing
