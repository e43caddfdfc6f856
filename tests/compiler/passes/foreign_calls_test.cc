// What handlers see, and when they run. They are bare functions here, which take pointers alone.

#include <fmt/format.h>

#include <cstring>
#include <mutex>

#include "compiler/ir/canonical.h"
#include "compiler/pipeline.h"
#include "compiler/read/read.h"
#include "runtime/ffi/registry.h"
#include "support/error.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

std::mutex log_mutex;
std::vector<int32_t> logged;

/// Logs its first operand, an s32.
void log_number(void*, const void** in, void*) {
  const std::scoped_lock lock(log_mutex);
  logged.push_back(*static_cast<const int32_t*>(in[0]));
}

/// Logs its operand, and returns how many numbers have been logged.
void count_calls(void* out, const void** in, void*) {
  log_number(out, in, nullptr);
  const std::scoped_lock lock(log_mutex);
  *static_cast<int32_t*>(out) = static_cast<int32_t>(logged.size());
}

void copy_three_bytes(void* out, const void** in, void*) { std::memcpy(out, in[0], 3); }
void copy_six_words(void* out, const void** in, void*) { std::memcpy(out, in[0], 24); }

/// Adds 100 to the second of six words in memory, but only if it may do so in place.
void bump_in_place(void* out, const void** in, void*) {
  if (out == in[0]) static_cast<int32_t*>(out)[1] += 100;
}

/// In the text, CALL stands for what all calls say before their target, and EFFECT for the same
/// with a side effect.
std::string module_with_calls(std::string text) {
  ffi::register_untyped_target("log", reinterpret_cast<void*>(log_number));
  ffi::register_untyped_target("count", reinterpret_cast<void*>(count_calls));
  ffi::register_untyped_target("bytes", reinterpret_cast<void*>(copy_three_bytes));
  ffi::register_untyped_target("words", reinterpret_cast<void*>(copy_six_words));
  ffi::register_untyped_target("bump", reinterpret_cast<void*>(bump_in_place));
  const auto replace = [&](std::string_view word, std::string_view meaning) {
    for (size_t at; (at = text.find(word)) != text.npos;) text.replace(at, word.size(), meaning);
  };
  replace("EFFECT", "custom_call_has_side_effect=true, CALL");
  replace("CALL", "api_version=API_VERSION_STATUS_RETURNING, custom_call_target");
  return "HloModule m\n" + text;
}

Arrays literals(std::initializer_list<std::string_view> texts) {
  Arrays arrays;
  for (const std::string_view text : texts) arrays.push_back(literal(text));
  return arrays;
}

void check_runs(const std::string& text, const Arrays& inputs, const Arrays& expected,
                const std::vector<int32_t>& log = {}) {
  for (const Level level : kLevels) {
    const Executable executable = compile(module_with_calls(text), {level});
    for (const uint64_t donated : {uint64_t{0}, ~uint64_t{0}}) {
      CAPTURE(text, name(level), donated);
      logged.clear();
      CHECK(difference(run(executable, inputs, donated), expected) == "");
      CHECK(logged == log);
    }
  }
}

int calls_planned(const std::string& text) {
  compiler::CompileState state{{Level::o2, CpuTarget{Isa::avx2}},
                               hlo::read_module(module_with_calls(text))};
  hlo::canonicalize(state.module);
  compiler::run_pipeline(state, *compiler::make_backend(state.options));
  int calls = 0;
  plan::for_each_step(state.plan.entry, [&](const plan::Step& step) {
    calls += step.kind == plan::Step::Kind::call ? 1 : 0;
  });
  return calls;
}

const std::string kWords = "s32[2,3] {{1, 2, 3}, {4, 5, 6}}";
const std::string kBumpColumns = R"(CALL="bump", operand_layout_constraints={s32[2,3]{0,1}},
                                    output_to_operand_aliasing={{}: (0, {})} )";

TEST_CASE("a handler's arrays are stored in its layouts") {
  check_runs(R"(ENTRY e { x = s32[2,3] parameter(0)
    r = s32[6] custom-call(x), CALL="words", operand_layout_constraints={s32[2,3]{0,1}} })",
             literals({kWords}), literals({"s32[6] {1, 4, 2, 5, 3, 6}"}));
  check_runs(R"(ENTRY e { x = s32[2,3] parameter(0)
    r = s32[3,1,2]{0,2,1} custom-call(x), CALL="words", operand_layout_constraints={s32[2,3]} })",
             literals({kWords}), literals({"s32[3,1,2] {{{1, 4}}, {{2, 5}}, {{3, 6}}}"}));
}

TEST_CASE("a handler's narrow elements are packed, low bits first") {
  const std::string_view nibbles = "s4[5] {1, -1, 2, 7, -8}", bytes = "u8[3] {241, 114, 8}";
  check_runs(R"(ENTRY e { x = s4[5] parameter(0)  r = u8[3] custom-call(x), CALL="bytes" })",
             literals({nibbles}), literals({bytes}));
  check_runs(R"(ENTRY e { x = u8[3] parameter(0)  r = s4[5] custom-call(x), CALL="bytes" })",
             literals({bytes}), literals({nibbles}));
}

TEST_CASE("an aliased operand is updated in place, and copied first only if it is still needed") {
  const std::string twice =
      "ENTRY e { x = s32[2,3] parameter(0)  n = s32[2,3] negate(x)\n"
      "a = s32[2,3]{0,1} custom-call(n), " +
      kBumpColumns + "b = s32[2,3]{0,1} custom-call(a), " + kBumpColumns;
  const std::string_view bumped = "s32[2,3] {{-1, -2, -3}, {196, -5, -6}}";
  check_runs(twice + "}", literals({kWords}), literals({bumped}));
  check_runs(twice + "r = (s32[2,3], s32[2,3], s32[2,3]) tuple(x, a, b) }", literals({kWords}),
             literals({kWords, "s32[2,3] {{-1, -2, -3}, {96, -5, -6}}", bumped}));
  // One transpose fuses with the negation, two cancel, and the last is a step of its own.
  CHECK(calls_planned(twice + "}") == 4);
}

TEST_CASE("pure calls are merged and dropped, and effects are not") {
  const std::string text = R"(ENTRY e { x = s32[] parameter(0)  y = s32[] negate(x)
    a = s32[] custom-call(x), KIND="count"   b = s32[] custom-call(x), KIND="count"
    unused = s32[] custom-call(y), KIND="count"   r = (s32[], s32[]) tuple(b, a) })";
  const auto as = [&](std::string_view kind) {
    std::string filled = text;
    for (size_t at; (at = filled.find("KIND")) != filled.npos;) filled.replace(at, 4, kind);
    return filled;
  };
  check_runs(as("CALL"), literals({"s32[] 7"}), literals({"s32[] 1", "s32[] 1"}), {7});
  check_runs(as("EFFECT"), literals({"s32[] 7"}), literals({"s32[] 2", "s32[] 1"}), {7, 7, -7});
}

TEST_CASE("effects keep their order through loops and branches whose results are unused") {
  const bool in_body = GENERATE(false, true);
  const std::string callees = fmt::format(R"(
    loud {{ n = s32[] parameter(0)  m = s32[] negate(n)  r = () custom-call(m), EFFECT="log" }}
    quiet {{ n = s32[] parameter(0)  r = () tuple() }}
    goes_on {{ n = s32[] parameter(0)  e = () custom-call(n), EFFECT="log"
      last = s32[] constant(3)  r = pred[] compare(n, last), direction=LT }}
    step {{ n = s32[] parameter(0)  one = s32[] constant(1)  is_one = pred[] compare(n, one), direction=EQ
      same = s32[] constant(50)  {}
      r = s32[] add(n, one) }})",
                                          in_body ? R"(e = () custom-call(same), EFFECT="log"
                   c = () conditional(is_one, n, n), true_computation=loud, false_computation=quiet)"
                                                  : "");
  check_runs(callees + R"(
    ENTRY e { x = s32[] parameter(0)  first = s32[] constant(10)  last = s32[] constant(20)
      none = f32[0] constant({})  t = token[] after-all()
      a = (token[], f32[0]) custom-call(first, none, t), CALL="log"
      w = s32[] while(x), condition=goes_on, body=step
      b = () custom-call(last), EFFECT="log"  r = () tuple() })",
             literals({"s32[] 1"}), {},
             in_body ? std::vector{10, 1, 50, -1, 2, 50, 3, 20} : std::vector{10, 1, 2, 3, 20});
}

TEST_CASE("a call for one device runs there alone, and other effects run everywhere") {
  const auto [sharding, log] = GENERATE(table<std::string, std::vector<int32_t>>({
      {"maximal device=0", {10}},
      {"maximal device=2", {12}},
      {"manual", {10, 11, 12}},
  }));
  CAPTURE(sharding);
  compiler::Options options;
  options.replicas = options.partitions = 3;
  const Executable executable = compile(module_with_calls(fmt::format(R"(
    ENTRY e {{ x = s32[] parameter(0)  n = s32[] custom-call(x), EFFECT="count", sharding={{{}}}
      r = s32[] negate(n) }})",
                                                                      sharding)),
                                        options);
  logged.clear();
  // Real callers give each partition the same array. These differ, to tell the partitions apart.
  const std::vector<Arrays> results = run_replicas(
      executable, {literals({"s32[] 10"}), literals({"s32[] 11"}), literals({"s32[] 12"})});
  std::ranges::sort(logged);
  CHECK(logged == log);
  if (log.size() > 1) return;
  for (const Arrays& each : results) CHECK(difference(each, literals({"s32[] -1"})) == "");
}

TEST_CASE("the GPU target refuses a foreign call by its name and place") {
  const std::string module = module_with_calls(
      R"(ENTRY e { x = s32[] parameter(0)  r = s32[] custom-call(x), CALL="count" })");
  CHECK_THROWS_WITH(compile(module, {Level::o2, CudaTarget{80}}),
                    ContainsSubstring("not supported: custom call 'count', in instruction 'r'"));
}

TEST_CASE("a reducer cannot call a handler") {
  const std::string module = module_with_calls(R"(
    odd { a = s32[] parameter(0)  b = s32[] parameter(1)  r = s32[] custom-call(a), CALL="count" }
    ENTRY e { x = s32[4] parameter(0)  zero = s32[] constant(0)
      r = s32[] reduce(x, zero), dimensions={0}, to_apply=odd })");
  CHECK_THROWS_WITH(compile(module), ContainsSubstring("cannot call the handler 'count'"));
}

}  // namespace
}  // namespace hlod::testing
