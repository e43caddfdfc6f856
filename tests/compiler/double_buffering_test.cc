#include <fmt/format.h>

#include "compiler/ir/canonical.h"
#include "compiler/pipeline.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

/// `lines` compute u2 and v2, the next values of the grids u and v.
std::string loop_of(int trips, std::string_view lines) {
  return fmt::format(R"(HloModule m
    more {{ s = {0} parameter(0)  i = s32[] get-tuple-element(s), index=0
      n = s32[] constant({1})  r = pred[] compare(i, n), direction=LT }}
    step {{ s = {0} parameter(0)  i = s32[] get-tuple-element(s), index=0
      u = s32[200,190] get-tuple-element(s), index=1  v = s32[200,190] get-tuple-element(s), index=2
      zero = s32[] constant(0)  one = s32[] constant(1)  j = s32[] add(i, one)
      flipped = s32[200,190] reverse(u), dimensions={{0}}
      above = s32[198,188] slice(u), slice={{[0:198], [1:189]}}
      beside = s32[198,188] slice(u), slice={{[1:199], [2:190]}}
      inside = s32[198,188] add(above, beside)
      {2}  r = {0} tuple(j, u2, v2) }}
    ENTRY e {{ u = s32[200,190] parameter(0)  v = s32[200,190] parameter(1)  i = s32[] constant(0)
      s = {0} tuple(i, u, v)  r = {0} while(s), condition=more, body=step }})",
                     "(s32[], s32[200,190], s32[200,190])", trips, lines);
}

TEST_CASE("two grids take turns where a loop would copy one back") {
  const auto [is_doubled, lines] = GENERATE(table<bool, std::string>({
      {true, "u2 = s32[200,190] add(u, flipped)  v2 = s32[200,190] xor(v, u2)"},
      {true,
       "w = s32[200,190] subtract(flipped, v)  u2 = s32[200,190] add(w, u) "
       "v2 = s32[200,190] copy(u)"},
      {true,
       "u2 = s32[200,190] dynamic-update-slice(u, inside, one, one) "
       "v2 = s32[200,190] add(v, u2)"},
      // The window moves, or the border changes too.
      {false,
       "u2 = s32[200,190] dynamic-update-slice(u, inside, i, one) "
       "v2 = s32[200,190] add(v, u2)"},
      {false,
       "w = s32[200,190] dynamic-update-slice(u, inside, one, one) "
       "row = s32[1,190] slice(v), slice={[5:6], [0:190]} "
       "u2 = s32[200,190] dynamic-update-slice(w, row, zero, zero) "
       "v2 = s32[200,190] add(v, u2)"},
  }));
  const int trips = GENERATE(4, 5);
  const std::string module = loop_of(trips, lines);
  CAPTURE(lines, trips);
  CHECK(disagreement(module).empty());

  compiler::CompileState state{{Level::o2, CpuTarget{Isa::avx2}}, hlo::read_module(module)};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  const auto loop = std::ranges::find(state.plan.entry, plan::Step::Kind::loop, &plan::Step::kind);
  REQUIRE(loop != state.plan.entry.end());
  CHECK(loop->trips == (is_doubled ? 2 : trips));
}

}  // namespace
}  // namespace hlod::testing
