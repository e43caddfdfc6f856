#include <fmt/format.h>

#include "compiler/ir/canonical.h"
#include "compiler/passes/passes.h"
#include "compiler/read/read.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

TEST_CASE("the gradient of a pool whose windows lie side by side needs no kernel") {
  const auto [image, pooled, window] = GENERATE(table<std::string, std::string, std::string>({
      {"2,8,6,5", "2,4,3,5", "1x2x2x1"},
      {"2,7,11,5", "2,3,3,5", "1x2x3x1"},
      {"3,6,4,9", "3,6,2,4", "1x1x2x2"},
  }));
  const std::string direction = GENERATE("GE", "LT");
  const std::string module = fmt::format(R"(HloModule m
    keeps {{ a = f32[] parameter(0)  b = f32[] parameter(1)  r = pred[] compare(a, b), direction={3} }}
    less {{ a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] subtract(a, b) }}
    ENTRY e {{ x = f32[{0}] parameter(0)  g = f32[{1}] parameter(1)  start = f32[] parameter(2)
      r = f32[{0}] select-and-scatter(x, g, start), window={{size={2} stride={2}}}, select=keeps,
          scatter=less }})",
                                         image, pooled, window, direction);
  CHECK(disagreement(module).empty());

  hlo::Module expanded = hlo::read_module(module);
  hlo::canonicalize(expanded);
  passes::flatten(expanded);
  passes::expand(expanded);
  CHECK(std::ranges::count(expanded.entry().instructions, hlo::Op::select_and_scatter,
                           &hlo::Instruction::op) == 0);
}

}  // namespace
}  // namespace hlod::testing
