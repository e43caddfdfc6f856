// What each op means, at every level, where HLO's answer is easy to get wrong.

#include <fmt/format.h>

#include <random>

#include "compiler/ir/ops.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

/// The inputs are named a, b, c and so on.
struct Case {
  std::string instruction;
  std::vector<std::string> inputs, results;
};

constexpr char kCallees[] = R"(HloModule m
  count { x = s32[] parameter(0)  y = s32[] parameter(1)  one = s32[] constant(1)  r = s32[] add(x, one) }
  sum { x = s32[] parameter(0)  y = s32[] parameter(1)  r = s32[] add(x, y) }
  sum_f32 { x = f32[] parameter(0)  y = f32[] parameter(1)  r = f32[] add(x, y) }
  max_f32 { x = f32[] parameter(0)  y = f32[] parameter(1)  r = f32[] maximum(x, y) }
  second { x = s32[] parameter(0)  y = s32[] parameter(1)  r = s32[] copy(y) }
  at_least { x = s32[] parameter(0)  y = s32[] parameter(1)  r = pred[] compare(x, y), direction=GE }
  total_order {
    x = f32[] parameter(0)  y = f32[] parameter(1)
    r = pred[] compare(x, y), direction=LT, type=TOTALORDER
  }
  by_key {
    x = s32[] parameter(0)  y = s32[] parameter(1)  v = s32[] parameter(2)  w = s32[] parameter(3)
    r = pred[] compare(x, y), direction=LT
  }
  sum_and_max {
    x = s32[] parameter(0)  v = f32[] parameter(1)  y = s32[] parameter(2)  w = f32[] parameter(3)
    s = s32[] add(x, y)  m = f32[] maximum(v, w)  r = (s32[], f32[]) tuple(s, m)
  }
  twice { x = s32[] parameter(0)  r = s32[] add(x, x) }
  negative { x = s32[] parameter(0)  r = s32[] negate(x) }
  below_100 { x = s32[] parameter(0)  n = s32[] constant(100)  r = pred[] compare(x, n), direction=LT }
)";

/// Reads literals, and repeats each along its first dimension.
Arrays arrays(const std::vector<std::string>& literals, int copies) {
  Arrays all;
  for (const std::string& text : literals) {
    const Array once = literal(text);
    Array& array = all.emplace_back(once);
    for (int i = 1; i < copies; ++i) {
      array.bytes += once.bytes;
      array.type.dims[0] += once.type.dims[0];
    }
  }
  return all;
}

void check(const Case& test, int copies) {
  const Arrays inputs = arrays(test.inputs, copies), expected = arrays(test.results, copies);
  std::string entry, type;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    entry += fmt::format("{:c} = {} parameter({})\n", 'a' + i, to_string(inputs[i].type), i);
  }
  for (const Array& result : expected) type += (type.empty() ? "" : ", ") + to_string(result.type);
  entry +=
      fmt::format("r = {} {}\n", expected.size() > 1 ? "(" + type + ")" : type, test.instruction);
  const std::string module = kCallees + ("ENTRY e {\n" + entry + "}");
  CAPTURE(entry);
  // These answers were worked out without the reference evaluator, so they test it too.
  CHECK(difference(reference_results(module, inputs), expected) == "");
  for (const compiler::Options& options : configurations()) {
    CAPTURE(label(options));
    CHECK(difference(run(compile(module, options), inputs), expected) == "");
  }
}

/// Long enough for whole vectors, and odd, so that there is a remainder.
void check_elementwise(const Case& test) { check(test, 37); }

// clang-format off
TEST_CASE("integer arithmetic wraps, and has an answer for every operand") {
  check_elementwise(GENERATE(values<Case>({
      {"add(a, b)", {"s8[2] {127, -128}", "s8[2] {1, -1}"}, {"s8[2] {-128, 127}"}},
      {"add(a, b)", {"s4[2] {7, -8}", "s4[2] {1, -1}"}, {"s4[2] {-8, 7}"}},
      {"add(a, b)", {"pred[3] {1, 1, 0}", "pred[3] {1, 0, 0}"}, {"pred[3] {1, 1, 0}"}},
      {"multiply(a, b)", {"u16[1] {65535}", "u16[1] {65535}"}, {"u16[1] {1}"}},
      {"divide(a, b)", {"s32[4] {7, -7, 5, -2147483648}", "s32[4] {2, 2, 0, -1}"}, {"s32[4] {3, -3, -1, -2147483648}"}},
      {"divide(a, b)", {"u8[2] {200, 5}", "u8[2] {3, 0}"}, {"u8[2] {66, 255}"}},
      {"divide(a, b)", {"s64[2] {-9223372036854775808, 1}", "s64[2] {-1, 0}"}, {"s64[2] {-9223372036854775808, -1}"}},
      {"divide(a, b)", {"u32[3] {4294967295, 4294967294, 4294967295}", "u32[3] {1, 4294967295, 65537}"}, {"u32[3] {4294967295, 0, 65535}"}},
      {"divide(a, b)", {"s16[3] {-32768, 32766, -32767}", "s16[3] {1, 32767, 7}"}, {"s16[3] {-32768, 0, -4681}"}},
      {"remainder(a, b)", {"u16[2] {65534, 65535}", "u16[2] {65535, 256}"}, {"u16[2] {65534, 255}"}},
      {"remainder(a, b)", {"s32[4] {-7, 7, 5, -2147483648}", "s32[4] {2, -2, 0, -1}"}, {"s32[4] {-1, 1, 5, 0}"}},
      {"abs(a)", {"s8[2] {-128, -3}"}, {"s8[2] {-128, 3}"}},
      {"sign(a)", {"s16[3] {-9, 0, 9}"}, {"s16[3] {-1, 0, 1}"}},
      {"power(a, b)", {"s32[5] {2, -1, 1, 2, 0}", "s32[5] {10, -3, -3, -1, 0}"}, {"s32[5] {1024, -1, 1, 0, 1}"}},
      {"shift-left(a, b)", {"s32[3] {1, 1, 1}", "s32[3] {31, 32, -1}"}, {"s32[3] {-2147483648, 0, 0}"}},
      {"shift-right-logical(a, b)", {"s8[2] {-1, -1}", "s8[2] {1, 8}"}, {"s8[2] {127, 0}"}},
      {"shift-right-logical(a, b)", {"s4[2] {-1, -1}", "s4[2] {1, 4}"}, {"s4[2] {7, 0}"}},
      {"shift-right-arithmetic(a, b)", {"s32[3] {-8, -8, 8}", "s32[3] {1, 99, 99}"}, {"s32[3] {-4, -1, 0}"}},
      {"shift-right-arithmetic(a, b)", {"u8[2] {128, 128}", "u8[2] {1, 8}"}, {"u8[2] {192, 255}"}},
      {"count-leading-zeros(a)", {"s16[3] {0, 1, -1}"}, {"s16[3] {16, 15, 0}"}},
      {"count-leading-zeros(a)", {"u4[2] {0, 2}"}, {"u4[2] {4, 2}"}},
      {"popcnt(a)", {"s8[2] {-1, 5}"}, {"s8[2] {8, 2}"}},
      {"not(a)", {"pred[2] {0, 1}"}, {"pred[2] {1, 0}"}},
      {"maximum(a, b)", {"u32[1] {4294967295}", "u32[1] {1}"}, {"u32[1] {4294967295}"}},
      {"compare(a, b), direction=LT", {"u64[2] {1, 18446744073709551615}", "u64[2] {18446744073709551615, 1}"}, {"pred[2] {1, 0}"}},
      {"clamp(a, b, c)", {"s32[3] {0, 0, 0}", "s32[3] {-5, 2, 9}", "s32[3] {4, 4, 4}"}, {"s32[3] {0, 2, 4}"}},
  })));
}

TEST_CASE("the remainder of floats is exact, whatever the quotient") {
  check_elementwise(GENERATE(values<Case>({
      {"remainder(a, b)", {"f32[5] {0, -6, 16777215, -7.5, 0.25}", "f32[5] {3, 3, 0.75, -2, 9}"}, {"f32[5] {0, -0, 0, -1.5, 0.25}"}},
      {"remainder(a, b)", {"f32[5] {1e30, 5, inf, 5, -0}", "f32[5] {7, inf, 2, 0, 1}"}, {"f32[5] {1, 5, nan, nan, -0}"}},
      {"remainder(a, b)", {"f64[3] {1, -6, 1125899906842623}", "f64[3] {0.1, 3, 10}"}, {"f64[3] {0.09999999999999995, -0, 3}"}},
      {"remainder(a, b)", {"f64[2] {1e300, 1}", "f64[2] {7, 0.1}"}, {"f64[2] {1, 0.09999999999999995}"}},
  })));
}

TEST_CASE("float arithmetic keeps NaN, infinity and the sign of zero") {
  check_elementwise(GENERATE(values<Case>({
      {"add(a, b)", {"f32[3] {-0, -0, inf}", "f32[3] {-0, 0, -inf}"}, {"f32[3] {-0, 0, nan}"}},
      {"add(a, b)", {"bf16[2] {256, 258}", "bf16[2] {1, 1}"}, {"bf16[2] {256, 260}"}},
      {"add(a, b)", {"f16[1] {65504}", "f16[1] {16}"}, {"f16[1] {inf}"}},
      {"multiply(a, b)", {"f32[3] {0, -1, 1e-30}", "f32[3] {inf, 0, 1e-10}"}, {"f32[3] {nan, -0, 0}"}},
      {"divide(a, b)", {"f64[3] {1, 1, 0}", "f64[3] {0, -0, 0}"}, {"f64[3] {inf, -inf, nan}"}},
      {"remainder(a, b)", {"f32[4] {-5.5, 1, 3, -4}", "f32[4] {2, 0, inf, 2}"}, {"f32[4] {-1.5, nan, 3, -0}"}},
      {"maximum(a, b)", {"f32[3] {nan, 1, -inf}", "f32[3] {1, nan, 2}"}, {"f32[3] {nan, nan, 2}"}},
      {"minimum(a, b)", {"bf16[3] {nan, 1, inf}", "bf16[3] {1, nan, 2}"}, {"bf16[3] {nan, nan, 2}"}},
      {"clamp(a, b, c)", {"f32[2] {0, 0}", "f32[2] {nan, inf}", "f32[2] {1, 1}"}, {"f32[2] {nan, 1}"}},
      {"negate(a)", {"f32[2] {0, -0}"}, {"f32[2] {-0, 0}"}},
      {"abs(a)", {"f16[2] {-0, -inf}"}, {"f16[2] {0, inf}"}},
      {"sign(a)", {"f32[4] {-0, 0, nan, -inf}"}, {"f32[4] {-0, 0, nan, -1}"}},
      {"sign(a)", {"f32[2] {1e-40, -1e-40}"}, {"f32[2] {0, -0}"}},
      {"floor(a)", {"f32[4] {-0, -0.5, 2.5, 1e30}"}, {"f32[4] {-0, -1, 2, 1e30}"}},
      {"ceil(a)", {"f64[3] {-0.5, 2.5, nan}"}, {"f64[3] {-0, 3, nan}"}},
      {"round-nearest-afz(a)", {"f32[5] {2.5, -2.5, 0.49999997, -0.25, 8388609}"}, {"f32[5] {3, -3, 0, -0, 8388609}"}},
      {"round-nearest-even(a)", {"f32[4] {2.5, 3.5, -0.5, inf}"}, {"f32[4] {2, 4, -0, inf}"}},
      {"is-finite(a)", {"f32[4] {3e38, inf, -inf, nan}"}, {"pred[4] {1, 0, 0, 0}"}},
      {"sqrt(a)", {"f32[4] {-0, -1, 9, inf}"}, {"f32[4] {-0, nan, 3, inf}"}},
      {"rsqrt(a)", {"f32[4] {0, -0, 4, inf}"}, {"f32[4] {inf, -inf, 0.5, 0}"}},
      {"exponential(a)", {"f32[6] {0, -inf, inf, nan, 89, -200}"}, {"f32[6] {1, 0, inf, nan, inf, 0}"}},
      {"exponential-minus-one(a)", {"f64[4] {-0, -inf, inf, nan}"}, {"f64[4] {-0, -1, inf, nan}"}},
      {"log(a)", {"f32[6] {1, 0, -0, -1, inf, nan}"}, {"f32[6] {0, -inf, -inf, nan, inf, nan}"}},
      {"log-plus-one(a)", {"f32[4] {-0, -1, -2, inf}"}, {"f32[4] {-0, -inf, nan, inf}"}},
      {"tanh(a)", {"f32[4] {-0, inf, -inf, nan}"}, {"f32[4] {-0, 1, -1, nan}"}},
      {"logistic(a)", {"f32[4] {0, inf, -inf, nan}"}, {"f32[4] {0.5, 1, 0, nan}"}},
      {"power(a, b)", {"f32[5] {nan, 1, -2, -2, -0}", "f32[5] {0, nan, 3, 0.5, -1}"}, {"f32[5] {1, 1, -8, nan, -inf}"}},
      {"compare(a, b), direction=NE", {"f32[2] {nan, 0}", "f32[2] {nan, -0}"}, {"pred[2] {1, 0}"}},
      {"compare(a, b), direction=GE", {"f32[3] {nan, 1, -0}", "f32[3] {1, nan, 0}"}, {"pred[3] {0, 0, 1}"}},
      {"compare(a, b), direction=LT, type=TOTALORDER", {"f32[4] {-0, inf, -nan, -1}", "f32[4] {0, nan, -inf, -2}"}, {"pred[4] {1, 1, 1, 0}"}},
      {"compare(a, b), direction=LT, type=TOTALORDER", {"f8e4m3fnuz[4] {nan, -240, -0.5, nan}", "f8e4m3fnuz[4] {-240, nan, 0, nan}"}, {"pred[4] {1, 0, 1, 0}"}},
      {"select(a, b, c)", {"pred[2] {1, 0}", "f32[2] {1e-45, nan}", "f32[2] {nan, -0}"}, {"f32[2] {1e-45, -0}"}},
      {"reduce-precision(a), exponent_bits=5, mantissa_bits=2", {"f32[5] {1.125, 1.375, 65536, -1e-6, nan}"}, {"f32[5] {1, 1.5, inf, -0, nan}"}},
      {"multiply(a, b)", {"c64[1] {(1, 2)}", "c64[1] {(3, 4)}"}, {"c64[1] {(-5, 10)}"}},
      {"divide(a, b)", {"c128[1] {(-4, 8)}", "c128[1] {(0, 4)}"}, {"c128[1] {(2, 1)}"}},
      {"abs(a)", {"c64[2] {(3, 4), (0, -1e30)}"}, {"f32[2] {5, 1e30}"}},
      {"imag(a)", {"f32[1] {7}"}, {"f32[1] {0}"}},
  })));
}

TEST_CASE("conversions round once, to nearest even, and saturate into integers") {
  check_elementwise(GENERATE(values<Case>({
      {"convert(a)", {"f32[5] {-1.9, nan, 3e9, -3e9, inf}"}, {"s32[5] {-1, 0, 2147483647, -2147483648, 2147483647}"}},
      {"convert(a)", {"f32[4] {-1, 255.9, 300, nan}"}, {"u8[4] {0, 255, 255, 0}"}},
      {"convert(a)", {"f32[3] {-1, 3e9, 5e9}"}, {"u32[3] {0, 3000000000, 4294967295}"}},
      {"convert(a)", {"f64[2] {1e19, 1e20}"}, {"u64[2] {10000000000000000000, 18446744073709551615}"}},
      {"convert(a)", {"f32[3] {9, -9, 2.5}"}, {"s4[3] {7, -8, 2}"}},
      {"convert(a)", {"f32[4] {0.5, -0, nan, 0}"}, {"pred[4] {1, 0, 1, 0}"}},
      {"convert(a)", {"s32[2] {256, 0}"}, {"pred[2] {1, 0}"}},
      {"convert(a)", {"s32[2] {300, -1}"}, {"u8[2] {44, 255}"}},
      {"convert(a)", {"s4[1] {-3}"}, {"u16[1] {65533}"}},
      {"convert(a)", {"u32[2] {4294967295, 16777217}"}, {"f32[2] {4294967296, 16777216}"}},
      {"convert(a)", {"u64[1] {18446744073709551615}"}, {"f64[1] {18446744073709551616}"}},
      {"convert(a)", {"f32[4] {257, 259, 3.4e38, nan}"}, {"bf16[4] {256, 260, inf, nan}"}},
      {"convert(a)", {"f32[4] {2049, 65519, 65520, 6e-8}"}, {"f16[4] {2048, 65504, inf, 6e-8}"}},
      {"convert(a)", {"f64[1] {2049.0000001}"}, {"f16[1] {2050}"}},
      {"convert(a)", {"f16[2] {6e-8, -inf}"}, {"f32[2] {5.9604645e-8, -inf}"}},
      {"convert(a)", {"f32[4] {17, 464, 465, inf}"}, {"f8e4m3fn[4] {16, 448, nan, nan}"}},
      {"convert(a)", {"f32[5] {0.25, 2.5, 5, -inf, nan}"}, {"f4e2m1fn[5] {0, 2, 4, -6, -0}"}},
      {"convert(a)", {"f32[5] {1.5, 3, 0, -1, inf}"}, {"f8e8m0fnu[5] {2, 4, nan, nan, nan}"}},
      {"convert(a)", {"f32[2] {61440, -0}"}, {"f8e5m2[2] {inf, -0}"}},
      {"convert(a)", {"f32[2] {-0, 1e9}"}, {"f8e4m3fnuz[2] {0, nan}"}},
      {"convert(a)", {"c64[1] {(2.5, 7)}"}, {"f64[1] {2.5}"}},
      {"bitcast-convert(a)", {"f32[2] {1, -0}"}, {"u32[2] {1065353216, 2147483648}"}},
      {"bitcast-convert(a)", {"u32[1] {67305985}"}, {"u8[1,4] {{1, 2, 3, 4}}"}},
      {"bitcast-convert(a)", {"u8[1,2] {{1, 2}}"}, {"u16[1] {513}"}},
  })));
}

const std::string kMatrix = "s32[2,3] {{1, 2, 3}, {4, 5, 6}}";
const std::string kRow = "s32[4] {1, 2, 3, 4}";
const std::string kGatherRows = "gather(a, b), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,3}";
const std::string kScatterPoints = "scatter(a, b, c), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=";

TEST_CASE("elements move to the right places, and indices out of range are clamped or dropped") {
  check(GENERATE(values<Case>({
      {"iota(), iota_dimension=0", {}, {"f32[2,2] {{0, 0}, {1, 1}}"}},
      {"broadcast(a), dimensions={0}", {"s32[2] {1, 2}"}, {"s32[2,2] {{1, 1}, {2, 2}}"}},
      {"transpose(a), dimensions={1,0}", {kMatrix}, {"s32[3,2] {{1, 4}, {2, 5}, {3, 6}}"}},
      {"reverse(a), dimensions={0,1}", {kMatrix}, {"s32[2,3] {{6, 5, 4}, {3, 2, 1}}"}},
      {"slice(a), slice={[1:2], [0:3:2]}", {kMatrix}, {"s32[1,2] {{4, 6}}"}},
      {"concatenate(a, b, a), dimensions={0}", {"s32[1] {7}", "s32[0] {}"}, {"s32[2] {7, 7}"}},
      {"pad(a, b), padding=1_0_1", {"s32[2] {1, 2}", "s32[] 9"}, {"s32[4] {9, 1, 9, 2}"}},
      {"pad(a, b), padding=-1_-2_1", {kRow, "s32[] 9"}, {"s32[4] {9, 2, 9, 3}"}},
      {"pad(a, b), padding=1_1_5", {"s32[0] {}", "s32[] 9"}, {"s32[2] {9, 9}"}},
      {"dynamic-slice(a, b), dynamic_slice_sizes={2}", {kRow, "s32[] -1"}, {"s32[2] {1, 2}"}},
      {"dynamic-slice(a, b), dynamic_slice_sizes={2}", {kRow, "u64[] 18446744073709551615"}, {"s32[2] {3, 4}"}},
      {"dynamic-update-slice(a, b, c)", {kRow, "s32[2] {8, 9}", "s8[] 3"}, {"s32[4] {1, 2, 8, 9}"}},
      {"dynamic-update-slice(a, b, c)", {kRow, "s32[0] {}", "s32[] 1"}, {kRow}},
      {kGatherRows, {kMatrix, "s32[2] {7, -7}"}, {"s32[2,3] {{4, 5, 6}, {1, 2, 3}}"}},
      {"gather(a, b), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={1,0}, index_vector_dim=0, slice_sizes={1,1}", {kMatrix, "s32[2,2] {{2, 0}, {0, 1}}"}, {"s32[2] {3, 4}"}},
      {"gather(a, b), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,1}", {kMatrix, "s32[2] {2, 0}"}, {"s32[2] {3, 4}"}},
      {kScatterPoints + "sum", {kRow, "s32[4] {1, 1, 4, -1}", "s32[4] {10, 20, 30, 40}"}, {"s32[4] {1, 32, 3, 4}"}},
      {kScatterPoints + "second", {kRow, "u8[2] {3, 0}", "s32[2] {10, 20}"}, {"s32[4] {20, 2, 3, 10}"}},
      {"scatter(a, b, c), update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum", {kRow, "s32[2] {3, 0}", "s32[2,2] {{10, 20}, {30, 40}}"}, {"s32[4] {31, 42, 3, 4}"}},
  })), 1);
}

TEST_CASE("reductions, products and sorts") {
  check(GENERATE(values<Case>({
      {"reduce(a, b), dimensions={0}, to_apply=sum", {kMatrix, "s32[] 0"}, {"s32[3] {5, 7, 9}"}},
      {"reduce(a, b), dimensions={1,0}, to_apply=sum", {kMatrix, "s32[] 100"}, {"s32[] 121"}},
      {"reduce(a, b), dimensions={0}, to_apply=sum", {"s32[0,2] {}", "s32[] 7"}, {"s32[2] {7, 7}"}},
      {"reduce(a, b), dimensions={0}, to_apply=max_f32", {"f32[3] {1, nan, 2}", "f32[] -inf"}, {"f32[] nan"}},
      {"reduce(a, b), dimensions={0}, to_apply=max_f32", {"f32[3] {-3, -2, -4}", "f32[] -inf"}, {"f32[] -2"}},
      {"reduce(a, b), dimensions={0}, to_apply=sum_f32", {"f32[3] {inf, 1, -inf}", "f32[] 0"}, {"f32[] nan"}},
      {"reduce(a, b, c, d), dimensions={0}, to_apply=sum_and_max", {kRow, "f32[4] {1, 5, 2, 0}", "s32[] 0", "f32[] -inf"}, {"s32[] 10", "f32[] 5"}},
      {"reduce-window(a, b), window={size=4 pad=3_0}, to_apply=sum", {kRow, "s32[] 0"}, {"s32[4] {1, 3, 6, 10}"}},
      {"reduce-window(a, b), window={size=4 pad=3_0}, to_apply=sum", {kRow, "s32[] 10"}, {"s32[4] {11, 13, 16, 20}"}},
      {"reduce-window(a, b), window={size=3 pad=1_0 lhs_dilate=2}, to_apply=count", {kRow, "s32[] 10"}, {"s32[6] {11, 12, 11, 12, 11, 12}"}},
      {"reduce-window(a, b), window={size=4}, to_apply=sum", {kRow, "s32[] 10"}, {"s32[1] {20}"}},
      {"reduce-window(a, b), window={size=2 stride=2 pad=0_1 lhs_dilate=2 rhs_dilate=2}, to_apply=sum", {kRow, "s32[] 0"}, {"s32[3] {3, 5, 7}"}},
      {"select-and-scatter(a, b, c), window={size=2}, select=at_least, scatter=sum", {"s32[4] {1, 5, 5, 2}", "s32[3] {10, 20, 40}", "s32[] 0"}, {"s32[4] {0, 30, 40, 0}"}},
      {"dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}", {kMatrix}, {"s32[2,2] {{14, 32}, {32, 77}}"}},
      {"dot(a, a), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={0}, rhs_contracting_dims={0}", {kMatrix}, {"s32[3] {17, 29, 45}"}},
      {"dot(a, a), lhs_contracting_dims={0}, rhs_contracting_dims={0}", {"s8[2] {100, -100}"}, {"s32[] 20000"}},
      {"dot(a, a), lhs_contracting_dims={0}, rhs_contracting_dims={0}", {"f32[0,1] {}"}, {"f32[1,1] {{0}}"}},
      {"dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}", {"bf16[3] {256, 1, 1}", "bf16[3] {1, 1, 1}"}, {"bf16[] 258"}},
      {"dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}", {"f32[2] {0, 1}", "f32[2] {inf, 1}"}, {"f32[] nan"}},
      {"convolution(a, b), window={size=2 pad=1_0}, dim_labels=bf0_oi0->bf0", {"f32[1,1,3] {{{1, 2, 3}}}", "f32[1,1,2] {{{10, 1}}}"}, {"f32[1,1,3] {{{1, 12, 23}}}"}},
      {"convolution(a, b), window={size=2 rhs_reversal=1}, dim_labels=bf0_oi0->bf0", {"f32[1,1,3] {{{1, 2, 3}}}", "f32[1,1,2] {{{10, 1}}}"}, {"f32[1,1,2] {{{21, 32}}}"}},
      {"convolution(a, b), window={size=1}, dim_labels=b0f_0io->b0f, feature_group_count=2", {"f32[1,1,2] {{{2, 3}}}", "f32[1,1,2] {{{10, 100}}}"}, {"f32[1,1,2] {{{20, 300}}}"}},
      {"sort(a), dimensions={0}, to_apply=total_order", {"f32[5] {nan, 0, -inf, -0, 1}"}, {"f32[5] {-inf, -0, 0, 1, nan}"}},
      {"sort(a, b), dimensions={0}, is_stable=true, to_apply=by_key", {"s32[4] {2, 1, 2, 1}", kRow}, {"s32[4] {1, 1, 2, 2}", "s32[4] {2, 4, 1, 3}"}},
      {"topk(a), k=3, largest=true", {"f32[4] {1, 7, -2, 7}"}, {"f32[3] {7, 7, 1}", "s32[3] {1, 3, 0}"}},
      {"topk(a), k=3, largest=true", {"f8e5m2fnuz[4] {1, nan, -1, 0}"}, {"f8e5m2fnuz[3] {1, 0, -1}", "s32[3] {0, 3, 2}"}},
      {"batch-norm-inference(a, b, c, d, e), epsilon=1, feature_index=1", {"f32[2,1] {{1}, {5}}", "f32[1] {10}", "f32[1] {100}", "f32[1] {3}", "f32[1] {3}"}, {"f32[2,1] {{90}, {110}}"}},
  })), 1);
}

TEST_CASE("control flow") {
  check(GENERATE(values<Case>({
      {"while(a), condition=below_100, body=twice", {"s32[] 3"}, {"s32[] 192"}},
      {"while(a), condition=below_100, body=twice", {"s32[] 100"}, {"s32[] 100"}},
      {"conditional(a, b, b), true_computation=twice, false_computation=negative", {"pred[] true", "s32[] 5"}, {"s32[] 10"}},
      {"conditional(a, b, b), branch_computations={twice, negative}", {"s32[] 0", "s32[] 5"}, {"s32[] 10"}},
      {"conditional(a, b, b), branch_computations={twice, negative}", {"s32[] -1", "s32[] 5"}, {"s32[] -5"}},
      {"conditional(a, b, b), branch_computations={twice, negative}", {"s32[] 2", "s32[] 5"}, {"s32[] -5"}},
      {"call(a), to_apply=twice", {"s32[] 4"}, {"s32[] 8"}},
      {"map(a, a), dimensions={0}, to_apply=sum", {kRow}, {"s32[4] {2, 4, 6, 8}"}},
      {"tuple(a, b, a)", {kRow, "f32[0] {}"}, {kRow, "f32[0] {}", kRow}},
  })), 1);
}
// clang-format on

/// Extremes and ties first, as each type holds them, and then random bits.
Array awkward_values(ElementType type, int64_t count) {
  Array array = reference_results(fmt::format(R"(HloModule m ENTRY e {{
    c = f64[20] constant({{0, -0, 1, -1, 0.5, -0.5, 1.5, 2.5, 2, 7, 8, 31, 32, 64, 2147483648,
                          -2147483649, 9223372036854775808, inf, -inf, nan}})
    r = {}[20] convert(c) }})",
                                              info(type).name),
                                  {})[0];
  array.type.dims = {count};
  std::mt19937 random(1);
  const int mask = (1 << std::min(info(type).bits, 8)) - 1;
  while (std::ssize(array.bytes) < array.type.bytes()) {
    array.bytes += static_cast<char>(random() & (type == ElementType::pred ? 1 : mask));
  }
  return array;
}

Array without_flushable_denormals(Array array) {
  const ElementType type = array.type.element;
  if (type == ElementType::f8e8m0fnu) std::ranges::replace(array.bytes, '\0', '\1');
  if (type != ElementType::bf16 && type != ElementType::f32 && type != ElementType::f64)
    return array;
  for (int64_t i = 0; i < array.type.elements(); ++i) {
    const long double value = array.at(i).real();
    if (std::abs(value) < reference::smallest_normal(type)) {
      array.set(i, reference::rounded(type, value * 0));
    }
  }
  return array;
}

bool is_valid(const std::string& module) {
  try {
    hlo::read_module(module);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Each op that has one right answer, as (result type, instruction). Some will not suit the type.
std::vector<std::pair<ElementType, std::string>> exact_ops(ElementType type) {
  std::vector<std::pair<ElementType, std::string>> ops;
  for (const hlo::OpInfo& op : hlo::all_ops()) {
    if (!op.scalar || is_transcendental(*op.scalar) || op.op == hlo::Op::convert) continue;
    ops.emplace_back(op.op == hlo::Op::is_finite ? ElementType::pred : type,
                     fmt::format("{}({})", op.name, arity(*op.scalar) == 1 ? "a" : "a, b"));
  }
  for (const char* order : {"EQ", "NE", "LT", "GE", "LT, type=TOTALORDER"}) {
    ops.emplace_back(ElementType::pred, fmt::format("compare(a, b), direction={}", order));
  }
  // A conversion to the narrowest types is much code, and starts from one of a few wider types.
  using enum ElementType;
  const bool to_all = type == pred || type == s32 || type == f32 || type == f64;
  for (const TypeInfo& to : all_types()) {
    const bool is_narrowest = to.bits <= 8 && to.arithmetic != to.type;
    if (to.kind != TypeKind::structure && (to_all || !is_narrowest))
      ops.emplace_back(to.type, "convert(a)");
  }
  return ops;
}

TEST_CASE("a select-and-scatter after a convolution still picks the first of equal elements") {
  CHECK(disagreement(std::string(kCallees) + R"(ENTRY e {
    x = s32[2,9,9,1] parameter(0)  k = s32[1,1,1,2] parameter(1)  source = s32[2,8,8,2] parameter(2)
    y = s32[2,9,9,2] convolution(x, k), window={size=1x1}, dim_labels=b01f_01io->b10f
    zero = s32[] constant(0)
    r = s32[2,9,9,2] select-and-scatter(y, source, zero), window={size=1x2x2x1}, select=at_least, scatter=sum
  })") == "");
}

TEST_CASE("fma rounds once, and the formulas agree with the reference evaluator") {
  check_elementwise(
      {"fma(a, b, c)", {"f32[1] {4097}", "f32[1] {4097}", "f32[1] {-16785408}"}, {"f32[1] {1}"}});
  for (const std::string type : {"f32", "f64", "bf16"}) {
    for (const std::string op :
         {"exp2(x)", "log2(x)", "atan(x)", "square(x)", "erfc(x)", "lgamma(x)", "fma(x, x, x)"}) {
      CAPTURE(type, op);
      CHECK(disagreement(fmt::format(
                "HloModule m ENTRY e {{ x = {0}[37] parameter(0)  r = {0}[37] {1} }}", type, op)) ==
            "");
    }
  }
}

TEST_CASE("next-after steps through the values of a float of fewer than 8 bits") {
  const Executable next = compile(R"(HloModule m ENTRY e {
    a = f6e2m3fn[3] parameter(0)  b = f6e2m3fn[3] parameter(1)  r = f6e2m3fn[3] next-after(a, b) })");
  const Arrays inputs = {literal("f6e2m3fn[3] {0, -1, 7}"), literal("f6e2m3fn[3] {-1, 1, 7.5}")};
  CHECK(difference(run(next, inputs), {literal("f6e2m3fn[3] {-0.125, -0.875, 7.5}")}) == "");
}

TEST_CASE("a select of scalars reads no more than its operands") {
  const std::string type = GENERATE("f32", "f64");
  CHECK(disagreement(
            fmt::format("HloModule m ENTRY e {{ x = {0}[] parameter(0)  y = {0}[] parameter(1)\n"
                        "p = pred[] convert(x)  r = {0}[] select(p, y, x) }}",
                        type)) == "");
}

TEST_CASE("on every real type, every exact op gives the reference's bits at every level") {
  const TypeInfo type = GENERATE(from_range(all_types().begin(), all_types().end()));
  if (type.kind == TypeKind::structure || type.kind == TypeKind::complex) return;
  const std::string start = fmt::format(
      "HloModule m ENTRY e {{ x = {0}[67] parameter(0)\n"
      "a = {0}[67,67] broadcast(x), dimensions={{1}}  b = {0}[67,67] broadcast(x), "
      "dimensions={{0}}\n",
      type.name);
  std::string lines, types, names;
  for (int n = 0; const auto& [to, instruction] : exact_ops(type.type)) {
    const std::string line = fmt::format("r{} = {}[67,67] {}\n", n, info(to).name, instruction);
    if (!is_valid(start + line + "}")) continue;
    lines += line;
    types += fmt::format("{}{}[67,67]", n > 0 ? ", " : "", info(to).name);
    names += fmt::format("{}r{}", n > 0 ? ", " : "", n);
    ++n;
  }
  const std::string module = fmt::format("{}{}r = ({}) tuple({}) }}", start, lines, types, names);
  const Arrays inputs = {awkward_values(type.type, 67)};
  // An op that only passes a value on may keep a denormal. So the reference judges the levels
  // without any, and with them the levels must agree with one another.
  const Arrays normal = {without_flushable_denormals(inputs[0])};
  const Arrays expected = reference_results(module, normal);
  REQUIRE(expected.size() > 25);
  const Arrays at_eager = run(compile(module, {Level::eager}), inputs);
  for (const compiler::Options& options : configurations()) {
    CAPTURE(std::string(type.name), label(options), lines);
    const Executable executable = compile(module, options);
    CHECK(difference(run(executable, normal), expected) == "");
    CHECK(difference(run(executable, inputs), at_eager) == "");
  }
}

}  // namespace
}  // namespace hlod::testing
