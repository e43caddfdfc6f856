#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <numeric>
#include <thread>

#include "proto/endpoint.h"
#include "proto/hlox.h"
#include "runtime/abi/element_type.h"
#include "sdk/c/hlod.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "tests/catch.h"

namespace hlod {
namespace {

constexpr std::string_view kAccumulate = R"(
HloModule accumulate, input_output_alias={ {}: (0, {}, may-alias) }
ENTRY main {
  total = s32[3] parameter(0)
  step = s32[3] parameter(1)
  ROOT sum = s32[3] add(total, step)
})";

constexpr int64_t kThree[] = {3};
constexpr hlod_array_type kVector = {HLOD_S32, 1, kThree};

using Handle = std::unique_ptr<hlod_executable, decltype(&hlod_executable_free)>;
using Values = std::vector<int32_t>;

/// "fault: message", or "" for success. Frees the error.
std::string outcome(hlod_error* error) {
  if (!error) return "";
  std::string text = std::to_string(hlod_error_fault(error)) + ": " + hlod_error_message(error);
  hlod_error_free(error);
  return text;
}

Handle compile(const hlod_compile_options* options = nullptr,
               std::string_view module = kAccumulate) {
  hlod_executable* executable = nullptr;
  REQUIRE(outcome(hlod_compile(module.data(), module.size(), options, &executable)) == "");
  return {executable, hlod_executable_free};
}

Handle load(const std::filesystem::path& path) {
  hlod_executable* executable = nullptr;
  REQUIRE(outcome(hlod_load(path.c_str(), &executable)) == "");
  return {executable, hlod_executable_free};
}

Values accumulate(const Handle& executable, const Values& total, const Values& step) {
  const hlod_argument arguments[] = {{kVector, total.data()}, {kVector, step.data()}};
  hlod_result result;
  REQUIRE(outcome(hlod_run(executable.get(), arguments, 2, &result, 1, nullptr)) == "");
  const auto* first = static_cast<const int32_t*>(result.data);
  Values sum(first, first + result.bytes / sizeof *first);
  hlod_memory_free(result.memory);
  return sum;
}

/// Points the library at a daemon and a cache of the test's own.
struct OwnDaemon {
  OwnDaemon() {
    std::string pattern = std::filesystem::temp_directory_path() / "hlod-sdk-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()));
    folder = pattern;
    setenv("HLOD_ENDPOINT", ("@" + folder.filename().string()).c_str(), 1);
    setenv("HLOD_CACHE_DIR", (folder / "cache").c_str(), 1);
    unsetenv("HLOD_REMOTE_CACHE");
    unsetenv("HLOD_THREADS");
  }
  ~OwnDaemon() {
    hloc("stop");
    std::filesystem::remove_all(folder);
  }
  static bool hloc(const std::string& command) {
    return std::system(("'" HLOC "' " + command + " >/dev/null 2>&1").c_str()) == 0;
  }

  std::filesystem::path folder;
};

TEST_CASE_METHOD(OwnDaemon, "a bound executable takes the other arguments") {
  const int32_t fixed[] = {1};
  const hlod_compile_options options = {.size = sizeof options, .fixed = fixed, .fixed_count = 1};
  Handle executable = compile(&options);
  const hlod_description& description = *hlod_describe(executable.get());
  CHECK(Values(description.fixed, description.fixed + description.fixed_count) == Values{1});

  const Values total = {1, 2, 3}, step = {10, 20, 30};
  hlod_argument argument = {{HLOD_F32, 1, kThree}, step.data()};
  hlod_executable* made = nullptr;
  CHECK(outcome(hlod_bind(executable.get(), &argument, 1, nullptr, &made)) ==
        "1: argument 1 is f32[3], but the module takes s32[3]");
  CHECK(outcome(hlod_bind(executable.get(), nullptr, 0, nullptr, &made)) ==
        "1: the module has 1 fixed argument, but was given 0 to bind");
  argument.type = kVector;
  REQUIRE(outcome(hlod_bind(executable.get(), &argument, 1, nullptr, &made)) == "");
  const Handle bound(made, hlod_executable_free);
  executable.reset();

  Values sum(3);
  void* const destination = sum.data();
  argument.data = total.data();
  CHECK(outcome(hlod_run_into(bound.get(), &argument, 1, &destination, 1, nullptr)) == "");
  CHECK(sum == Values{11, 22, 33});
}

TEST_CASE("the header numbers elements as the runtime does") {
  const std::vector<hlod_element> declared = {HLOD_PRED,
                                              HLOD_S1,
                                              HLOD_S2,
                                              HLOD_S4,
                                              HLOD_S8,
                                              HLOD_S16,
                                              HLOD_S32,
                                              HLOD_S64,
                                              HLOD_U1,
                                              HLOD_U2,
                                              HLOD_U4,
                                              HLOD_U8,
                                              HLOD_U16,
                                              HLOD_U32,
                                              HLOD_U64,
                                              HLOD_F4E2M1FN,
                                              HLOD_F6E2M3FN,
                                              HLOD_F6E3M2FN,
                                              HLOD_F8E3M4,
                                              HLOD_F8E4M3,
                                              HLOD_F8E4M3FN,
                                              HLOD_F8E4M3FNUZ,
                                              HLOD_F8E4M3B11FNUZ,
                                              HLOD_F8E5M2,
                                              HLOD_F8E5M2FNUZ,
                                              HLOD_F8E5M3FNU,
                                              HLOD_F8E8M0FNU,
                                              HLOD_F16,
                                              HLOD_BF16,
                                              HLOD_F32,
                                              HLOD_F64,
                                              HLOD_C64,
                                              HLOD_C128};
  std::vector<hlod_element> known;
  for (const TypeInfo& row : all_types()) {
    if (row.kind != TypeKind::structure) known.push_back(static_cast<hlod_element>(row.type));
  }
  CHECK(declared == known);
  CHECK(std::string(hlod_element_name(HLOD_BF16)) == "bf16");
  CHECK(std::string(hlod_element_numpy_name(HLOD_BF16)) == "bfloat16");
  CHECK(hlod_element_name(static_cast<hlod_element>(ElementType::tuple)) == nullptr);
  CHECK(hlod_element_name(-1) == nullptr);
}

TEST_CASE_METHOD(OwnDaemon, "an executable describes itself") {
  const hlod_compile_options options = {.size = sizeof options, .level = "0"};
  const Handle first = compile(&options);
  const hlod_description& it = *hlod_describe(first.get());
  CHECK(std::string(it.cache) == "miss");
  CHECK(std::string(it.level) == "eager");
  CHECK(it.replicas == 1);
  REQUIRE(it.parameter_count == 2);
  REQUIRE(it.result_count == 1);
  CHECK(it.results[0].element == HLOD_S32);
  CHECK(std::vector(it.results[0].dims, it.results[0].dims + it.results[0].rank) ==
        std::vector<int64_t>{3});

  const Handle second = compile(&options);
  CHECK(std::string(hlod_describe(second.get())->cache) == "hit");
  CHECK(std::string(hlod_describe(second.get())->key) == it.key);
}

TEST_CASE_METHOD(OwnDaemon, "options from other releases' headers are understood") {
  struct {
    hlod_compile_options known = {.level = "eager", .target = "no such target"};
    int64_t added = 0;
  } options;
  options.known.size = offsetof(hlod_compile_options, target);
  CHECK(std::string(hlod_describe(compile(&options.known).get())->level) == "eager");

  options.known = {.size = sizeof options};
  CHECK(std::string(hlod_describe(compile(&options.known).get())->level) == "2");

  hlod_executable* executable = nullptr;
  const auto attempt = [&] { return outcome(hlod_compile("x", 1, &options.known, &executable)); };
  options.added = 1;
  CHECK_THAT(attempt(), ContainsSubstring("2: the options set a field"));
  options.known.size = 0;
  CHECK_THAT(attempt(), ContainsSubstring("2: options.size is 0"));
  CHECK(executable == nullptr);
}

TEST_CASE_METHOD(OwnDaemon, "only a donated argument is overwritten") {
  const Handle executable = compile();
  Values total = {1, 2, 3};
  const Values step = {10, 20, 30};
  CHECK(accumulate(executable, total, step) == Values{11, 22, 33});
  CHECK(total == Values{1, 2, 3});

  const hlod_argument arguments[] = {{kVector, total.data(), true}, {kVector, step.data()}};
  hlod_result result;
  const hlod_argument refused[] = {arguments[0], {{HLOD_F32, 1, kThree}, step.data()}};
  CHECK(outcome(hlod_run(executable.get(), refused, 2, &result, 1, nullptr)).starts_with("1: "));
  CHECK(total == Values{1, 2, 3});
  REQUIRE(outcome(hlod_run(executable.get(), arguments, 2, &result, 1, nullptr)) == "");
  CHECK(result.donor == 0);
  CHECK(result.memory == nullptr);
  CHECK(result.data == total.data());
  CHECK(total == Values{11, 22, 33});
}

TEST_CASE_METHOD(OwnDaemon, "results go to the caller's memory, however the arrays overlap") {
  const hlod_compile_options options = {.size = sizeof options, .level = GENERATE("eager", "2")};
  const Handle executable = compile(&options, R"(HloModule three
    ENTRY main {
      a = s32[3] parameter(0)
      b = s32[3] parameter(1)
      sum = s32[3] add(a, b)
      reversed = s32[3] reverse(a), dimensions={0}
      ROOT all = (s32[3], s32[3], s32[3]) tuple(sum, reversed, b)
    })");
  constexpr int kPlaces[] = {0, 1, 4, 7, 10};
  for (int choice = 0; choice < 5 * 5 * 5 * 5 * 5; ++choice) {
    int at[5];
    for (int rest = choice; int& place : at) place = kPlaces[std::exchange(rest, rest / 5) % 5];
    Values memory(14);
    std::iota(memory.begin(), memory.end(), 100);
    Values expected = memory;
    for (int i = 0; i < 3; ++i) expected[at[2] + i] = memory[at[0] + i] + memory[at[1] + i];
    for (int i = 0; i < 3; ++i) expected[at[3] + i] = memory[at[0] + 2 - i];
    for (int i = 0; i < 3; ++i) expected[at[4] + i] = memory[at[1] + i];

    const hlod_argument arguments[] = {{kVector, &memory[at[0]]}, {kVector, &memory[at[1]]}};
    void* const destinations[] = {&memory[at[2]], &memory[at[3]], &memory[at[4]]};
    CAPTURE(options.level, at);
    REQUIRE(outcome(hlod_run_into(executable.get(), arguments, 2, destinations, 3, nullptr)) == "");
    REQUIRE(memory == expected);
  }
}

TEST_CASE_METHOD(OwnDaemon, "a destination is checked, unless its array is empty") {
  const Handle executable = compile(nullptr, R"(HloModule pair
    ENTRY main {
      none = s32[0] parameter(0)
      some = s32[3] iota(), iota_dimension=0
      ROOT both = (s32[0], s32[3]) tuple(none, some)
    })");
  Values memory(4);
  const auto run_into = [&](void* second, size_t count = 2, hlod_run_options options = {}) {
    options.size = sizeof options;
    const hlod_argument none = {hlod_describe(executable.get())->parameters[0], nullptr};
    void* const destinations[] = {nullptr, second};
    return outcome(hlod_run_into(executable.get(), &none, 1, destinations, count, &options));
  };
  CHECK(run_into(nullptr) == "2: the destination of result 1 is null");
  CHECK(run_into(memory.data(), 1) == "2: result_count is 1, but must be 2");
  CHECK(run_into(memory.data(), 2, {.threads = -1}) == "2: options.threads is -1");
  CHECK_THAT(run_into(memory.data(), 2, {.on_gpu = 1}), ContainsSubstring("no arrays on the GPU"));
  CHECK(memory == Values{0, 0, 0, 0});
  CHECK(run_into(memory.data()) == "");
  CHECK(memory == Values{0, 1, 2, 0});
  CHECK(run_into(reinterpret_cast<char*>(memory.data()) + 1) == "");
  CHECK(memory == Values{0, 1 << 8, 2 << 8, 0});
}

TEST_CASE_METHOD(OwnDaemon, "a run borrows threads only if it has work for them") {
  static int32_t borrowed;
  const auto lend = [](void (*work)(void*, int32_t), void* task, int32_t count) {
    borrowed = count;
    const std::jthread other(work, task, 1);
    work(task, 0);
  };
  const auto threads_borrowed = [&](int size, int64_t threads) {
    const std::string type = "s32[" + std::to_string(size) + "]";
    const Handle executable =
        compile(nullptr, "HloModule m ENTRY e { ROOT i = " + type + " iota(), iota_dimension=0 }");
    Values counted(size), expected(size);
    std::iota(expected.begin(), expected.end(), 0);
    void* const destination = counted.data();
    const hlod_run_options options = {
        .size = sizeof options, .threads = threads, .lend_threads = lend};
    borrowed = 0;
    REQUIRE(outcome(hlod_run_into(executable.get(), nullptr, 0, &destination, 1, &options)) == "");
    CHECK(std::ranges::equal(counted, expected));
    return borrowed;
  };
  CHECK(threads_borrowed(1 << 22, 3) == 3);
  CHECK(threads_borrowed(1 << 22, 1) == 0);
  CHECK(threads_borrowed(8, 3) == 0);
}

TEST_CASE_METHOD(OwnDaemon, "each replica has its own arguments and results") {
  const hlod_compile_options options = {.size = sizeof options, .replicas = 2};
  const Handle executable = compile(&options);
  Values first = {1, 2, 3}, second = {4, 5, 6};
  const Values step = {10, 20, 30};
  hlod_argument arguments[] = {{kVector, first.data(), true},
                               {kVector, step.data()},
                               {kVector, second.data(), true},
                               {kVector, step.data()}};
  hlod_result results[2];
  const auto run = [&](size_t replicas) {
    return outcome(
        hlod_run_replicas(executable.get(), replicas, arguments, 2, results, 1, nullptr));
  };
  REQUIRE(run(2) == "");
  CHECK(first == Values{11, 22, 33});
  CHECK(second == Values{14, 25, 36});
  CHECK(results[1].data == second.data());
  CHECK(results[1].donor == 0);

  CHECK_THAT(run(1), ContainsSubstring("1: the executable was compiled for 2 replicas"));
  CHECK_THAT(outcome(hlod_run(executable.get(), arguments, 2, results, 1, nullptr)),
             ContainsSubstring("1: the executable was compiled for 2 replicas"));
  arguments[3].data = nullptr;
  CHECK(run(2) == "2: replica 1: the data of argument 1 is null");
}

TEST_CASE_METHOD(OwnDaemon, "the options of a run carry its seed") {
  const Handle executable = compile(nullptr, R"(HloModule noise
    ENTRY main {
      low = s32[] constant(0)
      high = s32[] constant(1000000000)
      ROOT r = s32[] rng(low, high), distribution=rng_uniform
    })");
  const auto draw = [&](const hlod_run_options& options) {
    hlod_result result;
    REQUIRE(outcome(hlod_run(executable.get(), nullptr, 0, &result, 1, &options)) == "");
    const int32_t value = *static_cast<const int32_t*>(result.data);
    hlod_memory_free(result.memory);
    return value;
  };
  constexpr size_t kSize = sizeof(hlod_run_options);
  CHECK(draw({kSize, 7}) == draw({kSize, 7}));
  CHECK(draw({kSize, 7}) != draw({kSize, 8}));
  CHECK(draw({.size = kSize, .has_seed = 1}) == draw({.size = kSize, .has_seed = 1}));
  CHECK(draw({offsetof(hlod_run_options, has_seed), 7}) == draw({kSize, 7}));
  CHECK(draw({kSize}) != draw({kSize}));
  CHECK(draw({offsetof(hlod_run_options, seed), 7}) != draw({kSize, 7}));
}

TEST_CASE_METHOD(OwnDaemon, "a wrong call is an error, not a crash") {
  const Handle executable = compile();
  const int32_t data[4] = {};
  hlod_result result;
  const auto run_with = [&](const hlod_argument& second, size_t results = 1) {
    const hlod_argument arguments[] = {{kVector, data}, second};
    return outcome(hlod_run(executable.get(), arguments, 2, &result, results, nullptr));
  };
  CHECK(run_with({{HLOD_F32, 1, kThree}, data}) ==
        "1: argument 1 is f32[3], but the module takes s32[3]");
  CHECK(run_with({{99, 1, kThree}, data}) == "2: argument 1 has the unknown element type 99");
  CHECK(run_with({{HLOD_S32, 1, nullptr}, data}) == "2: argument 1 has rank 1 and no dimensions");
  CHECK(run_with({kVector, nullptr}) == "2: the data of argument 1 is null");
  CHECK(run_with({kVector, reinterpret_cast<const char*>(data) + 1}) ==
        "2: the data of argument 1 is not aligned to 4 bytes");
  CHECK(run_with({kVector, data}, 0) == "2: result_count is 0, but must be 1");
  CHECK(outcome(hlod_run(nullptr, nullptr, 0, nullptr, 0, nullptr)) == "2: `executable` is null");
  CHECK(outcome(hlod_compile(nullptr, 1, nullptr, nullptr)) == "2: `module` is null");
  CHECK(outcome(hlod_save(executable.get(), nullptr)) == "2: `path` is null");
}

TEST_CASE_METHOD(OwnDaemon,
                 "a saved executable needs a daemon only if it is from another release") {
  const std::filesystem::path path = folder / "saved.hlox";
  const hlod_compile_options options = {.size = sizeof options, .level = "eager"};
  REQUIRE(outcome(hlod_save(compile(&options).get(), path.c_str())) == "");
  REQUIRE(hloc("stop"));

  const bool stale = GENERATE(false, true);
  if (stale) {
    const std::string file = read_file(path);
    HloxSections sections = read_hlox(file);
    // Of two values for a field the last counts: this sets kernel_interface to 16383.
    const std::string program = std::string(sections.program) + "\x08\xff\x7f";
    sections.program = program;
    write_file_atomically(path, write_hlox(sections));
  }
  const Handle loaded = load(path);
  CHECK(hlod_describe(loaded.get())->cache == nullptr);
  CHECK(std::string(hlod_describe(loaded.get())->level) == "eager");
  CHECK(accumulate(loaded, {1, 2, 3}, {1, 1, 1}) == Values{2, 3, 4});
  CHECK(hloc("status") == stale);
}

TEST_CASE_METHOD(OwnDaemon, "a tiered executable's descriptions outlast its promotion") {
  const hlod_compile_options options = {.size = sizeof options, .level = "tiered"};
  const Handle executable = compile(&options);
  const hlod_description* before = hlod_describe(executable.get());
  REQUIRE(outcome(hlod_promote(executable.get(), nullptr)) == "");
  CHECK(std::string(before->level) == "eager");
  CHECK(std::string(hlod_describe(executable.get())->level) == "2");
  CHECK(accumulate(executable, {1, 2, 3}, {1, 1, 1}) == Values{2, 3, 4});
}

TEST_CASE_METHOD(OwnDaemon, "a call that waits reports progress, and can be interrupted") {
  const Descriptor silent(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(Endpoint::parse(std::getenv("HLOD_ENDPOINT")).bind(silent.get()) == 0);
  REQUIRE(::listen(silent.get(), 16) == 0);
  std::string phase;
  const hlod_compile_options options = {
      .size = sizeof options,
      .context = &phase,
      .on_progress = [](const hlod_progress* now,
                        void* heard) { *static_cast<std::string*>(heard) = now->phase; },
      .interrupted = [](void* heard) { return !static_cast<std::string*>(heard)->empty(); }};
  hlod_executable* executable = nullptr;
  CHECK(outcome(hlod_compile("m", 1, &options, &executable)) == "4: interrupted");
  CHECK(phase == "waiting");
}

}  // namespace
}  // namespace hlod
