#include "compiler/ir/groups.h"

#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

std::string broadcast_over(const std::string& groups) {
  return entry("x = f32[] parameter(0)\nr = f32[] collective-broadcast(x), replica_groups=" +
               groups);
}

TEST_CASE("every spelling of groups gives plain lists") {
  const auto [text, groups] = GENERATE(table<std::string, Groups>({
      {"{}", {}},
      {"{{2},{0,1}}", {{2}, {0, 1}}},
      {"[2,2]<=[4]", {{0, 1}, {2, 3}}},
      {"[2,3]<=[3,2]T(1,0)", {{0, 2, 4}, {1, 3, 5}}},
      {"mesh['x'=2,'y'=3] {'x'}", {{0, 3}, {1, 4}, {2, 5}}},
      {"mesh['x'=2,'y'=4] {'y':(2)2,'x'}", {{0, 4, 1, 5}, {2, 6, 3, 7}}},
      {"mesh['x'=2,'y'=2], device_ids=(3,0,2,1) {'y'}", {{3, 0}, {2, 1}}},
      {"mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'y'}", {{0, 2}, {1, 3}}},
  }));
  CAPTURE(text);
  CHECK(groups_of(root(read_module(broadcast_over(text))).attributes) == groups);
}

TEST_CASE("ill-formed groups are refused") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"{{0},{}}", "cannot be empty"},
      {"{{0,1},{1}}", "twice"},
      {"{{-1}}", "negative"},
      {"[2,2]<=[5]", "cannot make 2 groups of 2 from 5"},
      {"[2,2]<=[2,2]T(0,0)", "once"},
      {"[1,9999999999]<=[9999999999]", "limit of 4096"},
      {"mesh['x'=4] {'y'}", "no axis 'y'"},
      {"mesh['x'=4] {'x':(1)3}", "does not divide"},
      {"mesh['x'=4] {'x','x':(1)2}", "overlap"},
  }));
  CHECK_THAT(refusal(broadcast_over(text)), ContainsSubstring(message));
}

TEST_CASE("an asynchronous pair is the plain op and a copy") {
  const std::string x = "x = f32[2] parameter(0)\n";
  CHECK(digest(entry(x + "s = (f32[2], f32[4]) all-gather-start(x), dimensions={0}\n"
                         "d = f32[4] all-gather-done((f32[2], f32[4]) s)")) ==
        digest(entry(x + "s = f32[4] all-gather(x), dimensions={0}\nd = f32[4] copy(s)")));
}

}  // namespace
}  // namespace hlod::hlo
