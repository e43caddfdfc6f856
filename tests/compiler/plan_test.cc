// The decisions that make a program fast. Each module is also run, so none is bought with an error.

#include <fmt/format.h>

#include <functional>
#include <set>

#include "compiler/ir/canonical.h"
#include "compiler/pipeline.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

using plan::Plan;
using plan::Step;

constexpr int64_t kMatrixBytes = 256 * 256 * 4;

/// In the lines, M is the type of a matrix and V that of a row. The last line is the result.
std::string module_of(const std::string& lines, const std::string& callees = "") {
  const std::string text =
      "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }\n" + callees +
      "\nENTRY e { x = M parameter(0)  y = M parameter(1)  v = V parameter(2)\n"
      "i = s32[] parameter(3)  zero = f32[] constant(0)\n" +
      lines + "}";
  std::string module = "HloModule m\n";
  for (size_t at = 0; at < text.size(); ++at) {
    const bool alone = at > 0 && !std::isalpha(text[at - 1]) && !std::isalpha(text[at + 1]);
    module += alone && text[at] == 'M'   ? "f32[256,256]"
              : alone && text[at] == 'V' ? "f32[256]"
                                         : std::string(1, text[at]);
  }
  return module;
}

Plan plan_of(const std::string& module, Level level = Level::o2) {
  CHECK(disagreement(module) == "");
  compiler::CompileState state{{level, CpuTarget{Isa::avx2}}, hlo::read_module(module)};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  return std::move(state.plan);
}

int count(const plan::Block& block, const std::function<bool(const Step&)>& holds) {
  int found = 0;
  plan::for_each_step(block, [&](const Step& step) { found += holds(step) ? 1 : 0; });
  return found;
}

int count(const Plan& plan, Step::Kind kind) {
  return count(plan.entry, [&](const Step& step) { return step.kind == kind; });
}

int copies(const Plan& plan, const plan::Block& block) {
  return count(block, [&](const Step& step) { return plan.is_copy(step); });
}

bool has_routine(const Plan& plan) {
  return std::ranges::any_of(plan.kernels,
                             [](const auto& kernel) { return kernel.routine.has_value(); });
}

/// The lines are a body, which has the matrices a and b, the trip n and the next one.
std::string loop_around(const std::string& lines, const std::string& callees = "") {
  return module_of(
      "start = s32[] constant(0)  t = (s32[], M, M) tuple(start, x, y)\n"
      "r = (s32[], M, M) while(t), condition=goes_on, body=step",
      callees +
          "goes_on { t = (s32[], M, M) parameter(0)  n = s32[] get-tuple-element(t), index=0\n"
          "  last = s32[] constant(3)  r = pred[] compare(n, last), direction=LT }\n"
          "step { t = (s32[], M, M) parameter(0)  n = s32[] get-tuple-element(t), index=0\n"
          "  a = M get-tuple-element(t), index=1  b = M get-tuple-element(t), index=2\n"
          "  one = s32[] constant(1)  next = s32[] add(n, one)\n" +
          lines + "}");
}

const std::string kRowSums = "s = V reduce(x, zero), dimensions={1}, to_apply=sum ";
const std::string kColumnSums = "s = V reduce(x, zero), dimensions={0}, to_apply=sum ";
const std::string kProduct = ", lhs_contracting_dims={1}, rhs_contracting_dims={0} ";

// clang-format off
TEST_CASE("what is fused") {
  const auto [why, calls, lines] = GENERATE(table<std::string, int, std::string>({
      {"a chain", 1, "a = M add(x, y)  b = M negate(a)  r = M multiply(b, a)"},
      {"through views", 1, "a = M add(x, y)  b = M transpose(a), dimensions={1,0}  c = f32[65536] reshape(b)  r = f32[99] slice(c), slice={[1:100]}"},
      {"a broadcast", 1, "a = M broadcast(v), dimensions={1}  r = M add(x, a)"},
      {"into a reduction", 1, "a = M multiply(x, y)  r = V reduce(a, zero), dimensions={1}, to_apply=sum"},
      {"a value that is a result too", 1, "a = M add(x, y)  b = M negate(a)  r = (M, M) tuple(b, a)"},
      {"the indices of a gather, and their other user", 1, "a = V multiply(v, v)  n = s32[256] convert(a)  g = V gather(v, n), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}  r = V add(g, a)"},
      {"a transpose into a product", 1, "a = M transpose(x), dimensions={1,0}  r = M dot(a, y)" + kProduct},
      {"a slice into a product", 1, "a = f32[99,256] slice(x), slice={[3:102], [0:256]}  r = f32[99,256] dot(a, y)" + kProduct},
      {"not a value that is read in two orders", 2, "a = M multiply(x, y)  b = M transpose(a), dimensions={1,0}  r = M add(a, b)"},
      {"not a division that every row would repeat", 2, "a = V divide(v, v)  b = M broadcast(a), dimensions={1}  r = M add(x, b)"},
      {"not across a reduction", 2, kColumnSums + "b = M broadcast(s), dimensions={1}  r = M subtract(x, b)"},
  }));
  CAPTURE(why);
  CHECK(count(plan_of(module_of(lines)), Step::Kind::call) == calls);
}

TEST_CASE("calls form a pipeline only if each part needs no other") {
  const auto [why, pipelines, lines] = GENERATE(table<std::string, int, std::string>({
      {"by rows", 1, kRowSums + "b = M broadcast(s), dimensions={0}  r = M subtract(x, b)"},
      {"each row needs the sums of all", 0, kRowSums + "b = M broadcast(s), dimensions={1}  r = M subtract(x, b)"},
      {"the rows change places", 0, kRowSums + "t = V reverse(s), dimensions={0}  b = M broadcast(t), dimensions={0}  r = M subtract(x, b)"},
      {"by columns", 0, kColumnSums + "b = M broadcast(s), dimensions={1}  r = M subtract(x, b)"},
  }));
  CAPTURE(why);
  CHECK(count(plan_of(module_of(lines)), Step::Kind::pipeline) == pipelines);
}

TEST_CASE("which results may take a donated argument") {
  using Pairs = std::vector<std::pair<int, int>>;
  const auto [why, donations, lines] = GENERATE(table<std::string, Pairs, std::string>({
      {"element by element", {{2, 0}}, "r = V negate(v)"},
      {"read backwards", {}, "a = V negate(v)  r = V reverse(a), dimensions={0}"},
      {"a product reads all of both", {}, "r = M dot(x, y)" + kProduct},
      {"one that is dead by then", {{1, 0}}, "r = M dot(x, x)" + kProduct},
      {"not one that a later stage reads", {{1, 0}}, "a = M negate(x)  b = M reverse(a), dimensions={1}  c = M multiply(b, x)  s = V reduce(c, zero), dimensions={1}, to_apply=sum  t = s32[256] convert(s)  r = (M, s32[256]) tuple(a, t)"},
      {"of another type", {}, "r = s32[256] convert(v)"},
  }));
  CAPTURE(why);
  CHECK(plan_of(module_of(lines)).donations == donations);
}

TEST_CASE("a loop copies its state only where it must") {
  const auto [why, expected, lines] = GENERATE(table<std::string, int, std::string>({
      {"unchanged", 0, "r = (s32[], M, M) tuple(next, a, b)"},
      {"element by element", 0, "c = M add(a, b)  r = (s32[], M, M) tuple(next, c, b)"},
      {"a row from the other", 0, "row = f32[1,256] dynamic-slice(b, n, n), dynamic_slice_sizes={1,256}  c = M dynamic-update-slice(a, row, n, n)  r = (s32[], M, M) tuple(next, c, b)"},
      {"a row from itself", 0, "row = f32[1,256] dynamic-slice(a, next, n), dynamic_slice_sizes={1,256}  c = M dynamic-update-slice(a, row, n, n)  r = (s32[], M, M) tuple(next, c, b)"},
      {"an element from its neighbour", 0, "old = f32[1,1] dynamic-slice(a, n, n), dynamic_slice_sizes={1,1}  new = f32[1,1] negate(old)  c = M dynamic-update-slice(a, new, n, next)  r = (s32[], M, M) tuple(next, c, b)"},
      {"transposed", 1, "c = M transpose(a), dimensions={1,0}  r = (s32[], M, M) tuple(next, c, b)"},
      {"swapped", 4, "r = (s32[], M, M) tuple(next, b, a)"},
  }));
  CAPTURE(why);
  const Plan plan = plan_of(loop_around(lines));
  const auto loop = std::ranges::find(plan.entry, Step::Kind::loop, &Step::kind);
  // A loop that copied a matrix would be too long for a routine.
  CHECK((loop == plan.entry.end()) == has_routine(plan));
  if (loop == plan.entry.end()) return;
  CHECK(count(loop->blocks[1], [&](const Step& step) {
          return plan.is_copy(step) && plan.buffers[step.uses[0].buffer].bytes == kMatrixBytes;
        }) <= expected);
}

TEST_CASE("an update under a branch or a select is made in place") {
  const std::string arrays = "t = (M, M, s32[]) parameter(0)  a = M get-tuple-element(t), index=0  b = M get-tuple-element(t), index=1  n = s32[] get-tuple-element(t), index=2 ";
  const std::string update = "row = f32[1,256] dynamic-slice(b, n, n), dynamic_slice_sizes={1,256}  u = M dynamic-update-slice(a, row, n, n) ";
  const std::string is_odd = "unit = s32[] constant(1)  p = pred[] compare(n, unit), direction=EQ ";
  const std::string callees = "keep { " + arrays + "r = M copy(a) }  write { " + arrays + update + "}  other { " + arrays + "r = M copy(b) }  turn { " + arrays + "r = M transpose(a), dimensions={1,0} }" +
      "inner { " + arrays + is_odd + "r = M conditional(p, t, t), true_computation=keep, false_computation=write }\n";
  const auto branch = [&](const std::string& blocks) { return "all = (M, M, s32[]) tuple(a, b, n)  c = M conditional(n, all, all), branch_computations={" + blocks + "} "; };
  const std::string end = "r = (s32[], M, M) tuple(next, c, b)";
  const auto [why, is_in_place, lines] = GENERATE_COPY(table<std::string, bool, std::string>({
      {"a branch", true, branch("keep, write") + end},
      {"a branch in a branch", true, branch("keep, inner") + end},
      {"a select", true, update + is_odd + "c = M select(p, u, a) " + end},
      {"a branch, and a piece of the old array", true, branch("keep, write") + "old = f32[1,256] dynamic-slice(a, next, n), dynamic_slice_sizes={1,256}  d = M dynamic-update-slice(b, old, n, n)  r = (s32[], M, M) tuple(next, c, d)"},
      {"two rows, at an index that takes a step", true, update + "k = s32[] multiply(n, n)  l = s32[] divide(k, next)  old = f32[1,256] dynamic-slice(u, l, n), dynamic_slice_sizes={1,256}  new = f32[1,256] negate(old)  c = M dynamic-update-slice(u, new, l, n) " + end},
      {"the old array is needed", false, branch("keep, write") + "r = (s32[], M, M) tuple(next, c, a)"},
      {"a branch gives the other array", false, branch("other, write") + end},
      {"a branch moves the elements", false, branch("write, turn") + end},
  }));
  CAPTURE(why);
  // A loop that passed over a whole matrix would be too long for a routine.
  const Plan plan = plan_of(loop_around(lines, callees));
  CHECK(has_routine(plan) == is_in_place);
}

TEST_CASE("a loop is compiled whole if all its steps are short nests") {
  const std::string corner = "old = f32[1,1] dynamic-slice(a, n, n), dynamic_slice_sizes={1,1} ";
  const std::string update = " c = M dynamic-update-slice(a, new, next, next)  r = (s32[], M, M) tuple(next, c, b)";
  const auto [why, is_whole, lines] = GENERATE_COPY(table<std::string, bool, std::string>({
      {"an element", true, corner + "new = f32[1,1] add(old, old)" + update},
      {"a small product", true, "s = f32[3,3] dynamic-slice(a, n, n), dynamic_slice_sizes={3,3}  new = f32[3,3] dot(s, s)" + kProduct + update},
      {"the whole matrix", false, "c = M add(a, b)  r = (s32[], M, M) tuple(next, c, b)"},
      {"a library call", false, "s = f32[9,9] dynamic-slice(b, n, n), dynamic_slice_sizes={9,9}  new = f32[9,9] dot(s, s)" + kProduct + update},
  }));
  CAPTURE(why);
  const Plan plan = plan_of(loop_around(lines));
  CHECK(has_routine(plan) == is_whole);
  CHECK(count(plan, Step::Kind::loop) == (is_whole ? 0 : 1));
}

TEST_CASE("groups that differ in one thing get nests of their own") {
  const auto [why, kernels, lines] = GENERATE(table<std::string, size_t, std::string>({
      {"in nothing", 1, "a = M subtract(x, y)  b = M subtract(y, x)"},
      {"an operand read twice", 2, "a = M subtract(x, y)  b = M subtract(x, x)"},
      {"the order of two loads", 2, "p = M multiply(x, y)  a = M maximum(p, x)  q = M multiply(y, x)  b = M maximum(q, x)"},
      {"an attribute", 2, "a = M reverse(x), dimensions={0}  b = M reverse(x), dimensions={1}"},
      {"a reducer", 2, "s = V reduce(x, zero), dimensions={1}, to_apply=sum  a = V copy(s)  t = V reduce(y, zero), dimensions={1}, to_apply=most  b = V copy(t)"},
  }));
  CAPTURE(why);
  const std::string type = why == "a reducer" ? "(V, V)" : "(M, M)";
  const std::string most = "most { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] maximum(a, b) }";
  CHECK(plan_of(module_of(lines + " r = " + type + " tuple(a, b)", most)).kernels.size() == kernels);
}

TEST_CASE("an update is made in place unless the old array is needed") {
  const std::string update = "a = M add(x, y)  row = f32[1,256] reshape(v)  b = M dynamic-update-slice(a, row, i, i) ";
  const Plan in_place = plan_of(module_of(update));
  CHECK(copies(in_place, in_place.entry) == 0);
  CHECK(in_place.scratch_bytes == 0);
  const Plan both = plan_of(module_of(update + "r = (M, M) tuple(a, b)"));
  CHECK(copies(both, both.entry) == 1);
}
// clang-format on

/// Layers that are alike, and that cannot be fused with one another.
std::string layers(int count) {
  std::string lines = "a0 = M copy(x)\n";
  for (int n = 1; n <= count; ++n) {
    lines += fmt::format(
        "t{0} = M transpose(a{1}), dimensions={{1,0}}  a{0} = M maximum(a{1}, t{0})\n", n, n - 1);
  }
  return module_of(lines);
}

TEST_CASE("equal kernels are listed once, and their buffers are reused") {
  const Plan plan =
      plan_of(layers(12), GENERATE(from_range(std::begin(kLevels), std::end(kLevels))));
  CHECK(count(plan, Step::Kind::call) == 12);
  CHECK(plan.kernels.size() == 1);
  CHECK(plan.scratch_bytes <= 2 * kMatrixBytes);
}

TEST_CASE("a value that stays inside a pipeline takes no scratch memory") {
  const Plan plan = plan_of(
      module_of("a = M multiply(x, y)  s = V reduce(a, zero), dimensions={1}, to_apply=sum\n"
                "b = M broadcast(s), dimensions={0}  r = M subtract(a, b)"));
  CHECK(plan.scratch_bytes == 0);
}

TEST_CASE("the eager level fuses no arithmetic and generates no code") {
  const Plan plan = plan_of(module_of("a = M add(x, y)  r = M negate(a)"), Level::eager);
  CHECK(count(plan, Step::Kind::call) == 2);
  CHECK(std::ranges::none_of(plan.kernels, &plan::Kernel::generated));
}

TEST_CASE("kernels that differ only in a constant share their code") {
  const Plan plan = plan_of(
      module_of("c = f32[] constant(3)  cs = M broadcast(c), dimensions={}  a = M multiply(x, cs)\n"
                "d = f32[] constant(5)  ds = M broadcast(d), dimensions={}  b = M multiply(y, ds)\n"
                "r = (M, M) tuple(a, b)"));
  REQUIRE(plan.kernels.size() == 2);
  REQUIRE(std::ranges::all_of(plan.kernels, &plan::Kernel::generated));
  CHECK(plan.kernels[0].spec.generated().entry() == plan.kernels[1].spec.generated().entry());
}

TEST_CASE("one key always gives the same bytes, and any other option another key") {
  const std::string module = module_of(kRowSums + "a = M tanh(y)  r = (V, M) tuple(s, a)");
  const std::string renamed = module_of(
      "soft = M tanh(y)  total = V reduce(x, zero), dimensions={1}, to_apply=sum\n"
      "unused = M negate(x)  pair = (V, M) tuple(total, soft)");
  std::set<std::string> keys;
  for (const compiler::Options& options : configurations()) {
    CAPTURE(label(options));
    compiler::Compilation first(module, options), second(renamed, options);
    CHECK(first.key() == second.key());
    CHECK((first.finish().hlox == second.finish().hlox));
    CHECK(keys.insert(first.key()).second);
  }
}

}  // namespace
}  // namespace hlod::testing
