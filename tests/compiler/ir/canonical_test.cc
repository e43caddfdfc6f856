#include <set>

#include "compiler/read/hlo_proto/writer.h"
#include "compiler/read/hlo_text/printer.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

TEST_CASE("the canonical form is the parameters, then a walk from the root") {
  const std::string text = GENERATE(as<std::string>(), R"(
    f { a = f32[] constant(1) }
    g { a = f32[] constant(2) }
    h { a = f32[] constant(3) }
    ENTRY main {
      one = f32[] constant(1)
      from_f = f32[] call(), to_apply=f
      dead = f32[] call(), to_apply=h
      from_g = f32[] call(), to_apply=g
      unused = s32[] parameter(0)
      ROOT r = f32[] clamp(from_g, from_f, one)
    })",
                                    R"(
    second { k = f32[] constant(2) }
    first { k = f32[] constant(1) }
    ENTRY other {
      p = s32[] parameter(0)
      a = f32[] call(), to_apply=second
      b = f32[] constant(1)
      c = f32[] call(), to_apply=first
      d = f32[] clamp(a, c, b)
    })");
  const Module module = read_canonical(text);
  CHECK(module.literals.size() == 2);
  CHECK(to_text(module) == R"(HloModule module

c0 {
  ROOT v0 = f32[] constant(2)
}

c1 {
  ROOT v0 = f32[] constant(1)
}

ENTRY c2 {
  v0 = s32[] parameter(0)
  v1 = f32[] call(), to_apply=c0
  v2 = f32[] call(), to_apply=c1
  v3 = f32[] constant(1)
  ROOT v4 = f32[] clamp(v1, v2, v3)
}
)");
  CHECK(write_proto(read_canonical(write_proto(module))) == write_proto(module));
}

TEST_CASE("whatever can change a result changes the digest") {
  std::set<std::string> digests;
  for (const char* last : {
           "r = f32[2,2] subtract(x, y)",
           "r = f32[2,2] subtract(y, x)",
           "r = f32[2,2] divide(x, y)",
           "r = f32[2,2] divide(x, y) unused = s8[] parameter(2)",
           "r = f32[2,2] copy(x) ROOT s = f32[2,2] copy(y)",
           "r = f32[2,2] copy(x)",
           "r = f32[2,2] reverse(x), dimensions={0}",
           "r = f32[2,2] reverse(x), dimensions={1}",
           "r = pred[2,2] compare(x, y), direction=LT",
           "r = pred[2,2] compare(x, y), direction=LT, type=TOTALORDER",
           "r = f32[4,1] reshape(x)",
           "r = f32[1,4] reshape(x)",
           "r = s32[] constant(0)",
           "r = f32[] constant(0)",
           "r = f32[] constant(-0)",
           "r = f32[] constant(nan)",
           "r = f32[] constant(nan(0x1))",
       }) {
    CAPTURE(last);
    const std::string body = "x = f32[2,2] parameter(0) y = f32[2,2] parameter(1) ";
    CHECK(digests.insert(digest(entry(body + last))).second);
  }
}

TEST_CASE("a long chain does not overflow the stack") {
  constexpr int kLength = 200'000;
  std::string body = "v0 = f32[] parameter(0)\n";
  for (int i = 1; i < kLength; ++i) body += fmt::format("v{} = f32[] negate(v{})\n", i, i - 1);
  CHECK(read_canonical(write_proto(read_canonical(entry(body)))).entry().size() == kLength);
}

TEST_CASE("a loop with many operands, as passes leave it, can be printed") {
  Module module = read_canonical(R"(
    more { s = f32[] parameter(0)  r = pred[] is-finite(s) }
    step { s = f32[] parameter(0) }
    ENTRY main { s = f32[] parameter(0)  r = f32[] while(s), condition=more, body=step })");
  module.computations.back().instructions.back().operands.push_back(0);
  CHECK_THAT(to_text(module), ContainsSubstring("while(v0, v0), condition=c0, body=c1"));
}

}  // namespace
}  // namespace hlod::hlo
