// The loader, and the memory that it runs in.

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <thread>

#include "proto/executable.pb.h"
#include "proto/hlox.h"
#include "runtime/abi/kernel.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

constexpr char kDifference[] = R"(HloModule m
  ENTRY e { x = f32[4] parameter(0)  y = f32[4] parameter(1)  r = f32[4] subtract(x, y) })";
/// Large enough for threads.
constexpr char kLarge[] = R"(HloModule m
  ENTRY e { x = f32[512,512] parameter(0)  y = f32[512,512] tanh(x)  r = f32[512,512] add(x, y) })";

const ArrayType kFour = {ElementType::f32, {4}};

/// A whole file with a right checksum, whose program says something else.
std::string edited(const std::function<void(proto::Executable&)>& edit) {
  const std::string file(compile(kDifference).hlox());
  HloxSections sections = read_hlox(file);
  proto::Executable program;
  REQUIRE(program.ParseFromString(std::string(sections.program)));
  edit(program);
  const std::string bytes = program.SerializeAsString();
  sections.program = bytes;
  return write_hlox(sections);
}

std::vector<float> floats(const Result& result) {
  const auto* first = reinterpret_cast<const float*>(result.data);
  return {first, first + 4};
}

TEST_CASE("a loaded file says what it is, and runs") {
  compiler::Compilation compilation(kDifference, {Level::o2, CpuTarget{Isa::portable}});
  const Executable executable(compilation.finish().hlox);
  CHECK(executable.key() == compilation.key());
  CHECK(executable.level() == Level::o2);
  CHECK(to_string(executable.target()) == "cpu:portable");
  CHECK(executable.parameters() == std::vector{kFour, kFour});
  CHECK(executable.results() == std::vector{kFour});
  CHECK(
      difference(run(executable, {literal("f32[4] {5, 6, 7, 8}"), literal("f32[4] {1, 1, 2, 9}")}),
                 {literal("f32[4] {4, 5, 5, -1}")}) == "");
}

TEST_CASE("a file that is cut short, or has any byte changed, is refused") {
  const std::string file(compile(kDifference).hlox());
  for (size_t at = 0; at < file.size(); ++at) {
    CAPTURE(at);
    std::string changed = file;
    changed[at] ^= 0x10;
    CHECK_THROWS_AS(Executable(changed), Error);
    CHECK_THROWS_AS(Executable(file.substr(0, at)), Error);
  }
}

TEST_CASE("a program that makes no sense is refused") {
  using Program = proto::Executable;
  const auto [edit, message] = GENERATE(table<void (*)(Program&), std::string>({
      {[](Program& p) { p.set_target("cpu:avx1024"); }, "compiled for cpu:avx1024"},
      {[](Program& p) { p.mutable_parameters(0)->set_type(99); }, "99 is no element type"},
      {[](Program& p) { p.add_donations()->set_result(1); }, "damaged"},
      {[](Program& p) { p.add_births(0); }, "damaged"},
      {[](Program& p) { p.clear_kernels(); }, "damaged"},
      {[](Program& p) { p.clear_places(); }, "damaged"},
      {[](Program& p) { p.clear_blocks(); }, "damaged"},
  }));
  CHECK_THROWS_WITH(Executable(edited(edit)), ContainsSubstring(message));
}

TEST_CASE("a file from another release gives up a module that compiles to the same key") {
  const uint32_t interface = GENERATE(kKernelInterface - 1, kKernelInterface + 1);
  try {
    const Executable loaded(
        edited([&](auto& program) { program.set_kernel_interface(interface); }));
    FAIL("it was loaded");
  } catch (const StaleExecutable& stale) {
    CHECK(compile(stale.module, {stale.level, stale.target, stale.replicas}).key() ==
          compile(kDifference).key());
  }
}

TEST_CASE("wrong arguments are refused by number and type") {
  const auto [types, message] = GENERATE(table<std::vector<ArrayType>, std::string>({
      {{kFour}, "takes 2 arguments, but was given 1"},
      {{kFour, {ElementType::s32, {4}}}, "argument 1 is s32[4], but the module takes f32[4]"},
      {{{ElementType::f32, {2, 2}}, kFour}, "argument 0 is f32[2,2], but the module takes f32[4]"},
  }));
  CHECK_THROWS_WITH(run(compile(kDifference), sample_inputs(types)), ContainsSubstring(message));
}

TEST_CASE("a donated argument is overwritten only if no other argument shares its memory") {
  const auto [second_at, overwritten] =
      GENERATE(table<int, bool>({{4, true}, {3, false}, {0, false}}));
  const std::vector<float> before = {1, 2, 4, 8, 16, 32, 64, 128};
  std::vector<float> expected;
  for (int i = 0; i < 4; ++i) expected.push_back(before[i] - before[second_at + i]);

  for (const compiler::Options& options : configurations()) {
    CAPTURE(second_at, label(options));
    std::vector<float> memory = before;
    const Argument arguments[] = {{kFour, &memory[0], true}, {kFour, &memory[second_at], true}};
    const std::vector<Result> results = compile(kDifference, options).run(arguments);
    CHECK(floats(results[0]) == expected);
    CHECK((results[0].donor >= 0) == overwritten);
    CHECK((memory != before) == overwritten);
  }
}

/// Runs a module whose first results replace its first arguments. Returns how many bytes were
/// copied.
int64_t copied_by_update(const std::string& module, size_t updated, Level level) {
  const Executable executable = compile(module, {level});
  Arrays inputs = sample_inputs(executable.parameters());
  const Arrays expected = run(executable, inputs);
  Arrays outputs = sample_inputs(executable.results());
  std::vector<Argument> arguments;
  for (const Array& input : inputs) arguments.push_back({input.type, input.bytes.data()});
  std::vector<void*> destinations;
  for (size_t i = 0; i < outputs.size(); ++i) {
    destinations.push_back((i < updated ? inputs : outputs)[i].bytes.data());
  }
  const int64_t copied = executable.run_into(arguments, destinations);
  std::copy_n(inputs.begin(), updated, outputs.begin());
  CHECK(difference(outputs, expected) == "");
  return copied;
}

TEST_CASE("a cache that is updated and then read is not copied") {
  const std::string module = R"(HloModule m ENTRY e {
    cache = f32[8,64,64] parameter(0)  x = f32[8,1,64] parameter(1)  at = s32[] parameter(2)
    zero = s32[] constant(0)  seven = s32[] constant(7)
    next = f32[8,64,64] dynamic-update-slice(cache, x, zero, )" +
                             GENERATE(as<std::string>(), "at", "seven") + R"(, zero)
    y = f32[8,1,64] dot(x, next), lhs_batch_dims={0}, lhs_contracting_dims={2},
                                  rhs_batch_dims={0}, rhs_contracting_dims={2}
    r = (f32[8,64,64], f32[8,1,64]) tuple(next, y) })";
  for (const Level level : kLevels) CHECK(copied_by_update(module, 1, level) == 0);
}

TEST_CASE("hundreds of arrays of one type are each updated in place") {
  constexpr int kCount = 300;
  std::string lines, types, names;
  for (int i = 0; i < kCount; ++i) {
    // Every third array is overwritten without being read.
    lines += fmt::format("p{0} = f32[4] parameter({0})  r{0} = f32[4] add(g, {1})\n", i,
                         i % 3 == 0 ? "g" : fmt::format("p{}", i));
    types += i == 0 ? "f32[4]" : ", f32[4]";
    names += fmt::format("{}r{}", i == 0 ? "" : ", ", i);
  }
  const std::string module =
      fmt::format("HloModule m ENTRY e {{ g = f32[4] parameter({})\n{} r = ({}) tuple({}) }}",
                  kCount, lines, types, names);
  for (const Level level : kLevels) CHECK(copied_by_update(module, kCount, level) == 0);
}

TEST_CASE("a result is copied if the argument that it replaces is still needed") {
  const std::string module = R"(HloModule m ENTRY e {
    x = f32[4] parameter(0)  r = f32[4] reverse(x), dimensions={0} })";
  for (const Level level : kLevels) CHECK(copied_by_update(module, 1, level) == kFour.bytes());
}

TEST_CASE("a run neither heeds nor changes the caller's floating-point mode") {
  const Arrays inputs = {literal("f32[4] {1, 2e-38, inf, 0}"),
                         literal("f32[4] {1e-10, 1.9e-38, inf, 0}")};
  for (const compiler::Options& options : configurations()) {
    CAPTURE(label(options));
    const Executable executable = compile(kDifference, options);
    constexpr unsigned kMode = _MM_MASK_MASK | _MM_ROUND_DOWN;
    const unsigned usual = _mm_getcsr();
    _mm_setcsr(kMode);
    const Arrays results = run(executable, inputs);
    const unsigned after = _mm_getcsr();
    _mm_setcsr(usual);
    CHECK(after == kMode);
    CHECK(difference(results, {literal("f32[4] {1, 0, nan, 0}")}) == "");
  }
}

TEST_CASE("an executable runs on many threads at once, and in a forked child") {
  const Executable executable = compile(kLarge);
  const Arrays inputs = sample_inputs(executable.parameters());
  const Arrays expected = run(executable, inputs);
  const auto is_right = [&] { return run(executable, inputs)[0].bytes == expected[0].bytes; };

  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 8; ++i) threads.emplace_back([&] { right += is_right() ? 1 : 0; });
  }
  CHECK(right == 8);

  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    alarm(60);
    _exit(is_right() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("memory is aligned, whole and not shared") {
  const size_t bytes = GENERATE(0, 1, 64, 32767, 32768, 100'001, 3 << 20);
  const Memory first = allocate(bytes), second = allocate(bytes);
  CHECK(reinterpret_cast<uintptr_t>(first.get()) % 64 == 0);
  CHECK(first != second);
  std::memset(first.get(), 1, bytes);
  std::memset(second.get(), 2, bytes);
  CHECK(std::count(first.get(), first.get() + bytes, std::byte{1}) == bytes);
}

TEST_CASE("a block comes back from the pool, from any thread and for a size nearly the same") {
  Memory first = allocate(1'000'000);
  const std::byte* const address = first.get();
  first[0] = std::byte{42};
  std::jthread([&] { first.reset(); }).join();
  const Memory second = allocate(1'000'100);
  REQUIRE(second.get() == address);
  CHECK(second[0] == std::byte{42});
}

TEST_CASE("too much memory is an error") {
  CHECK_THROWS_WITH(allocate(size_t{1} << 60), ContainsSubstring("out of memory"));
}

}  // namespace
}  // namespace hlod::testing
