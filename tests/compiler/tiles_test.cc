// Nests that read across the rows of an array, and so work in transposed tiles.

#include <fmt/format.h>

#include "compiler/backend/cpu/vector_layout.h"
#include "compiler/ir/canonical.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/pipeline.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

std::string entry_of(const std::string& lines) {
  return R"(HloModule m
    larger {
      a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
      p = pred[] compare(a, b), direction=GE
      v = f32[] select(p, a, b)  k = s32[] select(p, i, j)  r = (f32[], s32[]) tuple(v, k)
    }
    digits {
      a = s32[] parameter(0)  b = s32[] parameter(1)  base = s32[] constant(7)
      shifted = s32[] multiply(a, base)  r = s32[] add(shifted, b)
    }
    last_positive {
      a = s32[] parameter(0)  b = s32[] parameter(1)  z = s32[] constant(0)
      p = pred[] compare(b, z), direction=GT  r = s32[] select(p, b, a)
    }
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
    alternating { a = c64[] parameter(0)  b = c64[] parameter(1)  r = c64[] subtract(b, a) }
    ENTRY e {)" +
         lines + "}";
}

/// Checks the module's results, and returns its plan.
plan::Plan checked_plan(const std::string& module) {
  CHECK(disagreement(module) == "");
  compiler::CompileState state{{Level::o2, CpuTarget{Isa::avx512}}, hlo::read_module(module)};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  return std::move(state.plan);
}

bool is_tiled(const std::string& module) {
  return std::ranges::any_of(checked_plan(module).kernels, [](const plan::Kernel& kernel) {
    return kernel.generated && kernel.nest && cpu::choose_layout(*kernel.nest, Isa::avx512).tiling;
  });
}

std::string transpose_of(const std::string& type, const Ints& dims, const Ints& order) {
  return entry_of(fmt::format(
      "x = {0}[{1}] parameter(0)  r = {0}[{2}] transpose(x), dimensions={{{3}}}", type,
      fmt::join(dims, ","), fmt::join(picked(dims, order), ","), fmt::join(order, ",")));
}

TEST_CASE("transposes of every element size are done in tiles, whole or not") {
  const std::string type = GENERATE("pred", "s8", "bf16", "f32", "f64", "c64", "c128");
  const auto [dims, order] = GENERATE(table<Ints, Ints>({
      {{128, 64}, {1, 0}},
      {{67, 131}, {1, 0}},
      {{2, 70, 7}, {0, 2, 1}},
      {{3, 11, 70}, {0, 2, 1}},
      {{40, 5, 9}, {2, 1, 0}},
  }));
  CAPTURE(type, dims);
  CHECK(is_tiled(transpose_of(type, dims, order)));
}

TEST_CASE("short runs are transposed as single elements") {
  const auto [type, run] = GENERATE(table<std::string, int>({{"bf16", 2}, {"s8", 4}, {"f32", 2}}));
  CHECK(is_tiled(transpose_of(type, {2, 64, 37, run}, {0, 2, 1, 3})));
}

TEST_CASE("scans run along any dimension, either way, whole or in blocks") {
  const auto [dims, dim] = GENERATE(table<Ints, size_t>(
      {{{40}, 0}, {{641}, 0}, {{33, 50}, 1}, {{64, 33, 2}, 1}, {{2, 263, 9}, 1}, {{5, 300}, 1}}));
  const bool backward = GENERATE(false, true);
  Ints sizes(dims.size(), 1);
  sizes[dim] = dims[dim];
  std::vector<std::string> pads(dims.size(), "0_0");
  pads[dim] = backward ? fmt::format("0_{}", dims[dim] - 1) : fmt::format("{}_0", dims[dim] - 1);
  const std::string module = entry_of(fmt::format(
      R"(x = f32{0} parameter(0)  n = s32{0} parameter(1)  i = s32{0} iota(), iota_dimension={2}
         zero = f32[] constant(0)  none = s32[] constant(0)  least = f32[] constant(-inf)
         sums = f32{0} reduce-window(x, zero), {1}, to_apply=sum
         latest = s32{0} reduce-window(n, none), {1}, to_apply=last_positive
         best = (f32{0}, s32{0}) reduce-window(x, i, least, none), {1}, to_apply=larger
         r = (f32{0}, s32{0}, (f32{0}, s32{0})) tuple(sums, latest, best))",
      fmt::format("[{}]", fmt::join(dims, ",")),
      fmt::format("window={{size={} pad={}}}", fmt::join(sizes, "x"), fmt::join(pads, "x")), dim));
  CAPTURE(dims, backward);
  CHECK(disagreement(module) == "");
}

// clang-format off
TEST_CASE("tiles fuse with the rest of a nest") {
  const auto [why, tiled, lines] = GENERATE(table<std::string, bool, std::string>({
      {"in place", true, "x = f32[70,50] parameter(0)  y = f32[50,70] parameter(1)  t = f32[50,70] transpose(x), dimensions={1,0}  r = f32[50,70] subtract(y, t)"},
      {"prefetched", true, "x = f32[401,333] parameter(0)  y = f32[333,401] parameter(1)  t = f32[333,401] transpose(x), dimensions={1,0}  r = f32[333,401] subtract(y, t)"},
      {"two types, and an index", true, "x = s8[70,50] parameter(0)  y = f64[70,50] parameter(1)  w = f64[70,50] convert(x)  i = f64[70,50] iota(), iota_dimension=1  d = f64[70,50] multiply(w, i)  s = f64[70,50] add(d, y)  r = f64[50,70] transpose(s), dimensions={1,0}"},
      {"integers divided", true, "x = s32[21,50] parameter(0)  y = s32[21,50] parameter(1)  d = s32[21,50] divide(x, y)  r = s32[50,21] transpose(d), dimensions={1,0}"},
      {"backwards", true, "x = f32[70,50] parameter(0)  v = f32[70,50] reverse(x), dimensions={0,1}  r = f32[50,70] transpose(v), dimensions={1,0}"},
      {"complex numbers, backwards", true, "x = c64[70,50] parameter(0)  v = c64[70,50] reverse(x), dimensions={1}  s = c64[70,50] multiply(v, x)  r = c64[50,70] transpose(s), dimensions={1,0}"},
      {"every other column", true, "x = f32[70,99] parameter(0)  s = f32[70,50] slice(x), slice={[0:70], [0:99:2]}  r = f32[50,70] transpose(s), dimensions={1,0}"},
      {"a window that moves", true, "x = f32[72,52] parameter(0)  i = s32[] parameter(1)  s = f32[70,50] dynamic-slice(x, i, i), dynamic_slice_sizes={70,50}  r = f32[50,70] transpose(s), dimensions={1,0}"},
      {"into a pad", true, "x = f32[70,50] parameter(0)  z = f32[] constant(9)  t = f32[50,70] transpose(x), dimensions={1,0}  r = f32[52,141] pad(t, z), padding=1_1x1_1_1"},
      {"not rows that stay whole", false, "x = f32[9,20,32] parameter(0)  r = f32[20,9,32] transpose(x), dimensions={1,0,2}"},
  }));
  CAPTURE(why);
  CHECK(is_tiled(entry_of(lines)) == tiled);
}

TEST_CASE("any reducer runs along rows, with a row in each lane") {
  const auto [why, lines] = GENERATE(table<std::string, std::string>({
      {"in order", "x = s32[37,101] parameter(0)  z = s32[] constant(1)  r = s32[37] reduce(x, z), dimensions={1}, to_apply=digits"},
      {"one vector", "x = s32[20,3,13,40] parameter(0)  z = s32[] constant(1)  r = s32[20,13] reduce(x, z), dimensions={1,3}, to_apply=digits"},
      {"complex", "x = c64[64,75] parameter(0)  z = c64[] constant((0, 1))  r = c64[64] reduce(x, z), dimensions={1}, to_apply=alternating"},
      {"with positions", "x = f32[128,40] parameter(0)  i = s32[128,40] iota(), iota_dimension=1  z = f32[] constant(-inf)  n = s32[] constant(0)  r = (f32[128], s32[128]) reduce(x, i, z, n), dimensions={1}, to_apply=larger"},
      {"one long row, in blocks", "x = f32[5003] parameter(0)  i = s32[5003] iota(), iota_dimension=0  z = f32[] constant(-inf)  n = s32[] constant(0)  r = (f32[], s32[]) reduce(x, i, z, n), dimensions={0}, to_apply=larger"},
  }));
  CAPTURE(why);
  CHECK(is_tiled(entry_of(lines)));
}
// clang-format on

TEST_CASE("a small array that all pairs read across is transposed once") {
  const plan::Plan plan = checked_plan(entry_of(R"(
      points = f32[2000,5] parameter(0)  centres = f32[35,5] parameter(1)  z = f32[] constant(0)
      p = f32[2000,35,5] broadcast(points), dimensions={0,2}
      c = f32[2000,35,5] broadcast(centres), dimensions={1,2}  d = f32[2000,35,5] subtract(p, c)
      r = f32[2000,35] reduce(d, z), dimensions={2}, to_apply=sum)"));
  REQUIRE(plan.entry.size() == 2);
  CHECK(plan.kernels[plan.entry[0].kernel].nest.value_or(Nest()).extents == Ints{5, 35});
}

}  // namespace
}  // namespace hlod::testing
