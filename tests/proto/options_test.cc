#include "proto/options.h"

#include "support/error.h"
#include "tests/catch.h"

namespace hlod {
namespace {

TEST_CASE("a level is spelled one way, whichever way it was given") {
  const auto [text, spelling] = GENERATE(table<std::string, std::string>({{"eager", "eager"},
                                                                          {"0", "eager"},
                                                                          {"1", "1"},
                                                                          {"2", "2"},
                                                                          {"", "2"},
                                                                          {"3", "3"},
                                                                          {"auto", "auto"}}));
  CHECK(name(parse_level(text)) == spelling);
  CHECK(parse_client_level(text) == parse_level(text));
}

TEST_CASE("only a client takes the level tiered") {
  CHECK(parse_client_level("tiered") == Level::tiered);
  CHECK_THROWS_WITH(parse_level("tiered"), ContainsSubstring("there is no level 'tiered'"));
  CHECK_THROWS_WITH(parse_client_level("9"), ContainsSubstring("and tiered"));
}

TEST_CASE("a target is written as it was read") {
  const auto [text, target] = GENERATE(table<std::string, Target>({
      {"cpu", CpuTarget{}},
      {"cpu:portable", CpuTarget{Isa::portable}},
      {"cpu:avx512", CpuTarget{Isa::avx512}},
      {"cuda", CudaTarget{}},
      {"cuda:fast", CudaTarget{.fast = true}},
      {"cuda:sm_80", CudaTarget{80}},
      {"cuda:sm_90:fast", CudaTarget{90, true}},
      {"trn1", OtherTarget{"trn1"}},
      {"cpu:", OtherTarget{"cpu:"}},
      {"cpu:fast", OtherTarget{"cpu:fast"}},
      {"cuda:sm_70", OtherTarget{"cuda:sm_70"}},
      {"cuda:fast:sm_80", OtherTarget{"cuda:fast:sm_80"}},
  }));
  CHECK(parse_target(text) == target);
  CHECK(to_string(target) == text);
}

}  // namespace
}  // namespace hlod
