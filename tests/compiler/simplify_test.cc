#include <fmt/format.h>

#include "compiler/ir/canonical.h"
#include "compiler/passes/passes.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

/// A loop's body, which selects between x and its negation w by whether the row is number i.
std::string masked_step(const std::string& choices) {
  return "t = (s32[], f32[8,128]) parameter(0)  i = s32[] get-tuple-element(t), index=0 "
         "x = f32[8,128] get-tuple-element(t), index=1  w = f32[8,128] negate(x) "
         "rows = s32[8] iota(), iota_dimension=0  column = s32[8,1] reshape(rows) "
         "is = s32[8,1] broadcast(i), dimensions={}  p = pred[8,1] compare(column, is), "
         "direction=EQ "
         "flat = pred[8] reshape(p)  q = pred[8,128] broadcast(flat), dimensions={0} "
         "y = f32[8,128] select(q, " +
         choices +
         ")  step = s32[] constant(3)  j = s32[] add(i, step)  r = (s32[], f32[8,128]) tuple(j, y)";
}

std::string loop_with(const std::string& body) {
  return "w = f32[8,128] parameter(6)  i = s32[] constant(-1)  t = (s32[], f32[8,128]) tuple(i, w) "
         "r = (s32[], f32[8,128]) while(t), condition=before_9, body=" +
         body;
}

/// The lines may use these values, and the last line is the result.
std::string module_around(const std::string& lines) {
  return R"(HloModule m
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
    set { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] copy(b) }
    last_positive {
      a = f32[] parameter(0)  b = f32[] parameter(1)  z = f32[] constant(0)
      p = pred[] compare(b, z), direction=GT  r = f32[] select(p, b, a)
    }
    sizes { a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] abs(b)  r = f32[] add(a, c) }
    same { a = f32[4,4] parameter(0)  r = f32[4,4] copy(a) }
    before_9 {
      t = (s32[], f32[8,128]) parameter(0)  i = s32[] get-tuple-element(t), index=0
      end = s32[] constant(9)  r = pred[] compare(i, end), direction=LT
    }
    mask_row { )" +
         masked_step("w, x") + R"( }
    mask_others { )" +
         masked_step("x, w") + R"( }
    total { a = s32[] parameter(0)  b = s32[] parameter(1)  r = s32[] add(a, b) }
    above {
      a = f32[] parameter(0)  b = f32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
      r = pred[] compare(a, b), direction=GT, type=TOTALORDER
    }
    ENTRY e {
      x = f32[4] parameter(0)  y = f32[2] parameter(1)  m = f32[4,4] parameter(2)
      n = s32[4] parameter(3)  p = pred[4] parameter(4)  s = f32[] parameter(5)
    )" + lines +
         "}";
}

/// Defines k, an array of four equal elements.
std::string filled(const std::string& type, const std::string& value) {
  return fmt::format("c = {0}[] constant({1})  k = {0}[4] broadcast(c), dimensions={{}} ", type,
                     value);
}

std::string scatter_at(int start, const std::string& combine) {
  return fmt::format(
      "i = s32[1] constant({{{}}})  r = f32[4] scatter(x, i, y), update_window_dims={{0}}, "
      "inserted_window_dims={{}}, scatter_dims_to_operand_dims={{0}}, index_vector_dim=0, "
      "to_apply={}",
      start, combine);
}

/// A call with a side effect, of a handler that takes m in this layout.
std::string handler_call(const std::string& layout) {
  return fmt::format(
      "r = f32[4] custom-call(m), custom_call_target=\"f\", api_version=API_VERSION_TYPED_FFI, "
      "custom_call_has_side_effect=true, operand_layout_constraints={{f32[4,4]{}}}",
      layout);
}

std::string sorted_positions(int first) {
  return fmt::format(
      "w = f32[64] parameter(6)  i = s32[64] iota(), iota_dimension=0 "
      "t = (f32[64], s32[64]) sort(w, i), dimensions={{0}}, is_stable=true, to_apply=above "
      "o = s32[64] get-tuple-element(t), index=1  r = s32[3] slice(o), slice={{[{}:{}]}}",
      first, first + 3);
}

/// Three pads of y with this value. The first holds it at the start.
std::string sum_of_pads(const std::string& value, const std::string& second_padding) {
  return fmt::format(
      "z = f32[] constant({})  a = f32[16] pad(y, z), padding=0_14  b = f32[16] pad(y, z), "
      "padding={}  c = f32[16] pad(y, z), padding=5_9  t = f32[16] add(a, b)  r = f32[16] add(c, "
      "t)",
      value, second_padding);
}

/// Defines i and j, two indices, and u, which is m with a row replaced.
const std::string kRowUpdate =
    "i = s32[] parameter(6)  j = s32[] parameter(7)  row = f32[1,4] reshape(x) "
    "u = f32[4,4] dynamic-update-slice(m, row, i, j) ";

/// Each row of m gets one element, where p holds along this dimension.
std::string selected_scatter(int dim) {
  return fmt::format(
      "u = f32[4,4] scatter(m, n, x), update_window_dims={{}}, inserted_window_dims={{1}}, "
      "scatter_dims_to_operand_dims={{1}}, input_batching_dims={{0}}, "
      "scatter_indices_batching_dims={{0}}, index_vector_dim=1, to_apply=sum "
      "q = pred[4,4] broadcast(p), dimensions={{{}}}  r = f32[4,4] select(q, u, m)",
      dim);
}

std::string long_integer_sum(int start) {
  return fmt::format(
      "w = s32[270001] parameter(6)  z = s32[] constant({}) "
      "r = s32[] reduce(w, z), dimensions={{0}}, to_apply=total",
      start);
}

std::string digest_under(std::span<const passes::Rule> rules, const std::string& text) {
  hlo::Module module = hlo::read_module(text);
  passes::flatten(module);
  passes::rewrite(module, rules);
  hlo::canonicalize(module);
  return hlo::canonical_digest(module);
}

bool fires(std::string_view name, const std::string& text) {
  const auto rules = passes::simplifications();
  const auto rule = std::ranges::find(rules, name, &passes::Rule::name);
  REQUIRE(rule != rules.end());
  return digest_under({&*rule, 1}, text) != digest_under({}, text);
}

struct Rewrite {
  std::string rule;
  bool fires;
  std::string lines;
};

// clang-format off
const std::vector<Rewrite> kCases = {
    {"empty-arrays", true, "a = bf16[3,0] parameter(6)  b = bf16[0,4] parameter(7)  r = f32[3,4] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}"},
    {"empty-arrays", true, "a = f16[0] parameter(6)  b = f16[0,4] parameter(7)  r = f16[4] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}"},
    {"empty-arrays", true, "r = f32[0,3] reduce-window(m, s), window={size=1x2 pad=-3_-3x0_0}, to_apply=sum"},
    {"empty-arrays", true, "a = f32[1,4,1] reshape(x)  k = f32[2,1,1] reshape(y)  r = f32[1,0,1] convolution(a, k), window={size=2 pad=-5_0}, dim_labels=b0f_0io->b0f"},
    {"empty-arrays", false, "r = f32[4] negate(x)"},
    {"add-pad-in-place", true, sum_of_pads("0", "4_10")},
    {"add-pad-in-place", false, sum_of_pads("0", "1_13")},
    {"add-pad-in-place", false, sum_of_pads("-0", "4_10")},
    {"add-pad-in-place", false, sum_of_pads("1", "4_10")},
    {"uniform-constant", true, "r = f32[3] constant({2, 2, 2})"},
    {"uniform-constant", false, "r = f32[3] constant({0, 0, -0})"},
    {"same-type", true, "r = f32[4] convert(x)"},
    {"same-type", false, "h = bf16[4] convert(x)  r = f32[4] convert(h)"},
    {"same-bits", true, "r = s32[4] bitcast-convert(n)"},
    {"same-bits", false, "r = u32[4] bitcast-convert(n)"},
    {"fold-scalars", true, "a = s32[] constant(7)  b = s32[] constant(0)  r = s32[] divide(a, b)"},
    {"fold-scalars", false, "a = f32[] constant(7)  r = f32[] exponential(a)"},
    {"fold-scalars", false, "a = f32[] constant(7)  r = f32[] add(a, s)"},
    {"fold-scalars", false, filled("f32", "2") + "r = f32[4] add(k, k)"},
    {"neutral-operand", true, filled("f32", "-0") + "r = f32[4] add(k, x)"},
    {"neutral-operand", false, filled("f32", "0") + "r = f32[4] add(x, k)"},
    {"neutral-operand", true, filled("s32", "0") + "r = s32[4] add(n, k)"},
    {"neutral-operand", true, filled("f32", "0") + "r = f32[4] subtract(x, k)"},
    {"neutral-operand", false, filled("f32", "-0") + "r = f32[4] subtract(x, k)"},
    {"neutral-operand", false, filled("f32", "0") + "r = f32[4] subtract(k, x)"},
    {"neutral-operand", true, filled("f32", "1") + "r = f32[4] multiply(k, x)"},
    {"neutral-operand", false, filled("f32", "0") + "r = f32[4] multiply(k, x)"},
    {"neutral-operand", false, filled("s32", "1") + "r = s32[4] divide(k, n)"},
    {"neutral-operand", true, filled("f32", "-inf") + "r = f32[4] maximum(x, k)"},
    {"neutral-operand", false, filled("f32", "-inf") + "r = f32[4] minimum(x, k)"},
    {"neutral-operand", true, filled("s32", "-1") + "r = s32[4] and(n, k)"},
    {"neutral-operand", false, filled("s32", "1") + "r = s32[4] and(n, k)"},
    {"neutral-operand", true, filled("pred", "true") + "r = pred[4] and(p, k)"},
    {"known-select", true, filled("pred", "false") + "z = f32[4] negate(x)  r = f32[4] select(k, x, z)"},
    {"known-select", true, "r = f32[4] select(p, x, x)"},
    {"known-select", false, "z = f32[4] negate(x)  r = f32[4] select(p, x, z)"},
    {"sink-broadcasts", true, "a = f32[4,4] broadcast(x), dimensions={0}  b = f32[4,4] broadcast(s), dimensions={}  r = f32[4,4] subtract(a, b)"},
    {"sink-broadcasts", false, "a = f32[4,4] broadcast(x), dimensions={0}  b = f32[4,4] broadcast(x), dimensions={1}  r = f32[4,4] subtract(a, b)"},
    {"divide-by-power-of-two", true, filled("f32", "-8") + "r = f32[4] divide(x, k)"},
    {"divide-by-power-of-two", false, filled("f32", "3") + "r = f32[4] divide(x, k)"},
    {"divide-by-power-of-two", false, filled("f32", "1.7014118e38") + "r = f32[4] divide(x, k)"},
    {"divide-by-power-of-two", false, filled("s32", "2") + "r = s32[4] divide(n, k)"},
    {"square", true, filled("f32", "2") + "r = f32[4] power(x, k)"},
    {"square", false, filled("f32", "2") + "r = f32[4] power(k, x)"},
    {"view-of-uniform", true, filled("f32", "2") + "r = f32[2] slice(k), slice={[1:3]}"},
    {"view-of-uniform", false, "a = f32[4,4] broadcast(x), dimensions={0}  r = f32[16] reshape(a)"},
    {"broadcast-in-order", true, "r = f32[1,4,1] broadcast(x), dimensions={1}"},
    {"broadcast-in-order", false, "r = f32[2,4] broadcast(x), dimensions={1}"},
    {"transpose-in-order", true, "a = f32[4,1] reshape(x)  r = f32[1,4] transpose(a), dimensions={1,0}"},
    {"transpose-in-order", false, "r = f32[4,4] transpose(m), dimensions={1,0}"},
    {"whole-slice", true, "r = f32[4] slice(x), slice={[0:4]}"},
    {"whole-slice", false, "r = f32[2] slice(x), slice={[0:4:2]}"},
    {"same-shape", true, "r = f32[4,4] reshape(m)"},
    {"same-shape", false, "r = f32[16] reshape(m)"},
    {"merge-transposes", true, "a = f32[2,2,4] reshape(m)  b = f32[2,4,2] transpose(a), dimensions={1,2,0}  r = f32[4,2,2] transpose(b), dimensions={1,0,2}"},
    {"merge-transposes", false, "a = f32[4,4] reverse(m), dimensions={0}  r = f32[4,4] transpose(a), dimensions={1,0}"},
    {"transpose-of-dot", true, "a = f32[4,2] dot(x, y)  r = f32[2,4] transpose(a), dimensions={1,0}"},
    {"transpose-of-dot", false, "a = f32[4,4,2] dot(m, y)  r = f32[4,2,4] transpose(a), dimensions={0,2,1}"},
    {"cube", true, filled("f32", "3") + "r = f32[4] power(x, k)"},
    {"cube", false, filled("bf16", "3") + "h = bf16[4] convert(x)  r = bf16[4] power(h, k)"},
    {"start-of-sort", true, sorted_positions(0)},
    {"start-of-sort", false, sorted_positions(1)},
    {"scatter-of-one-window", true, scatter_at(2, "set")},
    {"scatter-of-one-window", false, scatter_at(3, "set")},
    {"scatter-of-one-window", false, scatter_at(-1, "set")},
    {"scatter-of-one-window", false, scatter_at(2, "sum")},
    {"scatter-of-few-windows", true, scatter_at(2, "sum")},
    {"scatter-of-few-windows", true, scatter_at(3, "set")},
    {"scatter-of-few-windows", true, scatter_at(-1, "sum")},
    {"scatter-of-few-windows", true, "i = s32[2] slice(n), slice={[1:3]}  u = f32[4,2] slice(m), slice={[0:4], [2:4]}  r = f32[4,4] scatter(m, i, u), update_window_dims={0}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"},
    {"scatter-of-few-windows", true, "i = s32[2,2] reshape(n)  r = f32[4,4] scatter(m, i, y), update_window_dims={}, inserted_window_dims={0,1}, scatter_dims_to_operand_dims={1,0}, index_vector_dim=0, to_apply=set"},
    {"scatter-of-few-windows", false, "r = f32[4] scatter(x, n, x), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"},
    {"select-of-update", true, kRowUpdate + "q = pred[] compare(i, j), direction=LT  r = f32[4,4] select(q, u, m)"},
    {"select-of-update", true, kRowUpdate + "q = pred[4,4] broadcast(p), dimensions={1}  r = f32[4,4] select(q, m, u)"},
    {"select-of-update", true, "w = f32[12] parameter(6)  q = pred[12] parameter(7)  i = s32[] parameter(8)  j = s32[] parameter(9)  a = f32[12] dynamic-update-slice(w, y, i)  e = f32[1] dynamic-slice(a, i), dynamic_slice_sizes={1}  b = f32[12] dynamic-update-slice(a, e, j)  r = f32[12] select(q, b, w)"},
    {"select-of-update", false, kRowUpdate + "q = pred[] compare(i, j), direction=LT  o = f32[4,4] negate(m)  r = f32[4,4] select(q, u, o)"},
    {"select-of-update", true, selected_scatter(0)},
    {"select-of-update", false, selected_scatter(1)},
    {"branch-to-update", true, kRowUpdate + "r = f32[4,4] conditional(j, m, u), branch_computations={same, same}"},
    {"branch-to-update", true, kRowUpdate + "q = pred[] compare(i, j), direction=LT  r = f32[4,4] conditional(q, u, m), true_computation=same, false_computation=same"},
    {"branch-to-update", false, kRowUpdate + "o = f32[4,4] negate(m)  r = f32[4,4] conditional(j, o, u), branch_computations={same, same}"},
    {"masked-rows", true, loop_with("mask_row")},
    {"masked-rows", false, loop_with("mask_others")},
    {"roll", true, "w = f32[2,5,32] parameter(6)  a = f32[2,2,32] slice(w), slice={[0:2], [3:5], [0:32]}  b = f32[2,3,32] slice(w), slice={[0:2], [0:3], [0:32]}  r = f32[2,5,32] concatenate(a, b), dimensions={1}"},
    {"roll", false, "w = f32[2,5,32] parameter(6)  a = f32[2,2,32] slice(w), slice={[0:2], [2:4], [0:32]}  b = f32[2,3,32] slice(w), slice={[0:2], [0:3], [0:32]}  r = f32[2,5,32] concatenate(a, b), dimensions={1}"},
    {"roll", false, "a = f32[1] slice(x), slice={[3:4]}  b = f32[3] slice(x), slice={[0:3]}  r = f32[4] concatenate(a, b), dimensions={0}"},
    {"reduce-one-term", true, "w = f32[4,1] reshape(x)  r = f32[4] reduce(w, s), dimensions={1}, to_apply=sum"},
    {"reduce-one-term", false, "w = f32[4,1] reshape(x)  r = f32[1] reduce(w, s), dimensions={0}, to_apply=sum"},
    {"reduce-in-blocks", true, "w = f32[1031] parameter(6)  z = f32[] constant(0)  r = f32[] reduce(w, z), dimensions={0}, to_apply=last_positive"},
    {"reduce-in-blocks", true, "w = f32[40,3,50] parameter(6)  z = f32[] constant(0)  r = f32[3] reduce(w, z), dimensions={2,0}, to_apply=last_positive"},
    {"reduce-in-blocks", false, "w = f32[1031] parameter(6)  z = f32[] constant(0)  r = f32[] reduce(w, z), dimensions={0}, to_apply=sum"},
    {"reduce-in-blocks", true, "w = f32[1031] parameter(6)  z = f32[] constant(0)  r = f32[] reduce(w, z), dimensions={0}, to_apply=sizes"},
    {"reduce-in-blocks", false, "w = f32[32,32] parameter(6)  z = f32[] constant(0)  r = f32[] reduce(w, z), dimensions={0,1}, to_apply=sizes"},
    {"reduce-in-blocks", true, long_integer_sum(0)},
    {"reduce-in-blocks", false, long_integer_sum(5)},
    {"small-dot", true, "r = f32[4,4] dot(m, m), lhs_contracting_dims={0}, rhs_contracting_dims={1}"},
    {"small-dot", true, "a = f32[2,4,2] reshape(m)  r = f32[2,2,2] dot(a, a), lhs_batch_dims={2}, rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={1}"},
    {"small-dot", false, "a = f32[9,4] broadcast(x), dimensions={1}  r = f32[9,4] dot(a, m), lhs_contracting_dims={1}, rhs_contracting_dims={0}"},
    {"foreign-storage", true, handler_call("{0,1}")},
    {"foreign-storage", false, handler_call("{1,0}")},
};
// clang-format on

TEST_CASE("a rule fires only where it holds, and changes no value") {
  const Rewrite test = GENERATE(from_range(kCases));
  CAPTURE(test.rule, test.lines);
  CHECK(fires(test.rule, module_around(test.lines)) == test.fires);
  // The reference calls no handlers, so passes/foreign_calls_test.cc checks this rule's values.
  if (test.rule != "foreign-storage") CHECK(disagreement(module_around(test.lines)) == "");
}

TEST_CASE("every rule has a case that it rewrites and one that it leaves") {
  for (const passes::Rule& rule : passes::simplifications()) {
    for (const bool outcome : {true, false}) {
      CAPTURE(std::string(rule.name), outcome);
      CHECK(std::ranges::any_of(kCases, [&](const Rewrite& test) {
        return test.rule == rule.name && test.fires == outcome;
      }));
    }
  }
}

TEST_CASE("simplifying twice is simplifying once") {
  const Rewrite test = GENERATE(from_range(kCases));
  CAPTURE(test.lines);
  hlo::Module module = hlo::read_module(module_around(test.lines));
  passes::flatten(module);
  passes::simplify(module);
  passes::simplify(module);
  hlo::canonicalize(module);
  CHECK(hlo::canonical_digest(module) ==
        digest_under(passes::simplifications(), module_around(test.lines)));
}

}  // namespace
}  // namespace hlod::testing
