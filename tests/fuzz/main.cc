// fuzz_levels compares each level's results with the reference evaluator's, on random modules or on
// files.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <random>

#include "compiler/read/read.h"
#include "runtime/abi/isa.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/numbers.h"
#include "tests/fuzz/scope.h"
#include "tests/harness.h"
#include "tests/kept_kernels.h"
#include "tests/partitioned.h"

namespace hlod::fuzz {
namespace {

constexpr char kUsage[] =
    R"(usage: fuzz_levels COUNT [FIRST_SEED [N]]   checks random modules, one in N at level 3 too
       fuzz_levels print SEED               prints one
       fuzz_levels sharded ...              does either under random shardings
       fuzz_levels check FILE...            checks modules whose results are exact
)";
constexpr int kSecondsPerModule = 120;
/// Shrinking a module that hangs means waiting for many smaller ones to hang, so each gets less
/// time.
constexpr int kSecondsPerSmallerHang = 2;
constexpr int kMostFailures = 10;
/// One process checks this many modules, which bounds the memory that their kernels take.
constexpr uint64_t kBatch = 5000;

using testing::KeptKernels;
using Configurations = std::vector<compiler::Options>;
using Generate = Computation(uint64_t seed);

/// Returns the four levels, on an instruction set that the seed picks. If HLOD_TEST_TARGET names a
/// GPU target, it returns that target's configurations instead.
Configurations levels_for(uint64_t seed, uint64_t seeds_per_level_3 = 1) {
  if (!environment_variable("HLOD_TEST_TARGET").empty()) return testing::configurations();
  const uint64_t isas = static_cast<int>(host_isa()) + 1;
  const CpuTarget target{static_cast<Isa>(seed % isas)};
  Configurations all = {{Level::eager, target}, {Level::o1, target}, {Level::o2, target}};
  if (seed / isas % seeds_per_level_3 == 0) all.push_back({Level::o3, target});
  return all;
}

/// Adds one of the first three configurations again, with most of the arguments fixed. judge()
/// drops the positions that the module does not have.
Configurations configurations_for(uint64_t seed, uint64_t seeds_per_level_3 = 1) {
  constexpr int kMostFixed = 32;
  Configurations all = levels_for(seed, seeds_per_level_3);
  std::mt19937_64 random(seed);
  compiler::Options split = all[random() % 3];
  for (int position = 0; position < kMostFixed; ++position) {
    if (random() % 4 != 0) split.fixed.push_back(position);
  }
  all.push_back(std::move(split));
  return all;
}

int argument_count(std::string_view text) {
  const hlo::Module module = hlo::read_module(text);
  size_t count = 0;
  for (const hlo::Id id : module.entry().parameters)
    count += leaves(module.entry()[id].shape).size();
  return static_cast<int>(count);
}

int count_in_header(std::string_view module, std::string_view key) {
  const size_t at = module.find(key);
  if (at == module.npos) return 1;
  module.remove_prefix(at + key.size());
  return consume_number<int>(module).value_or(1);
}

/// Partitioning comes before the levels differ, so two of them are enough.
std::string sharded_disagreement(std::string_view module, const Configurations& all,
                                 KeptKernels& kernels) {
  std::string plain(module);
  plain.erase(plain.find(", num_partitions"), plain.find('\n') - plain.find(", num_partitions"));
  for (compiler::Options options : all) {
    if (!options.fixed.empty() || (options.level != Level::eager && options.level != Level::o2))
      continue;
    options.replicas = options.partitions = count_in_header(module, "num_partitions=");
    options.open_results = {options.level == Level::o2};
    const std::string finding = testing::partitioned_disagreement(module, options, plain, &kernels);
    if (!finding.empty()) return finding;
  }
  return "";
}

/// Returns 0 if all the configurations agree with the evaluator, or else a number for the kind of
/// failure.
int judge(const std::string& module, Configurations all, KeptKernels& kernels, bool explains,
          int seconds = kSecondsPerModule) {
  alarm(seconds);
  for (compiler::Options& options : all)
    options.replicas = count_in_header(module, "replica_count=");
  std::string finding;
  int kind = 1;
  try {
    const int arguments = argument_count(module);
    std::erase_if(all.back().fixed, [&](int position) { return position >= arguments; });
    finding = count_in_header(module, "num_partitions=") > 1
                  ? sharded_disagreement(module, all, kernels)
                  : testing::disagreement(module, all, &kernels);
  } catch (const Error& error) {
    finding = error.what();
    kind += static_cast<int>(error.fault());
  }
  if (finding.empty()) return 0;
  if (explains) fmt::print("// {}\n", finding);
  return kind;
}

/// Runs `work` in a child process, so that a crash or a hang is reported like any other failure.
/// Returns the child's wait status.
int in_child(const std::function<int(KeptKernels&)>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) fail(Fault::environment, "could not fork: {}", std::strerror(errno));
  if (child == 0) {
    KeptKernels kernels;
    const int code = work(kernels);
    std::fflush(stdout);
    _exit(code);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

int check(const std::string& module, const Configurations& all, bool explains,
          int seconds = kSecondsPerModule) {
  const int status = in_child(
      [&](KeptKernels& kernels) { return judge(module, all, kernels, explains, seconds); });
  if (explains && WIFSIGNALED(status)) fmt::print("// {}\n", strsignal(WTERMSIG(status)));
  return status;
}

void report(Generate* generate, uint64_t seed) {
  const Computation computation = generate(seed);
  for (const compiler::Options& options : configurations_for(seed)) {
    const int status = check(computation.module(), {options}, false);
    if (status == 0) continue;
    const bool hangs = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    const int seconds = hangs ? kSecondsPerSmallerHang : kSecondsPerModule;
    const auto fails = [&](const std::string& text) {
      return check(text, {options}, false, seconds) == status;
    };
    const std::string small = shrink(computation, fails).module();
    fmt::print("// Seed {} fails at {}. Shrunk:\n", seed, testing::label(options));
    check(small, {options}, true, seconds);
    fmt::print("{}\n", small);
    return;
  }
  fmt::print(
      "// Seed {} failed, but passes alone. Suspect a race, a choice that level 3 made by "
      "timing, or a kernel kept from an earlier seed.\n\n",
      seed);
}

int check_seeds(Generate* generate, uint64_t count, uint64_t first, uint64_t seeds_per_level_3) {
  // The seed that is being checked is in shared memory, so that it outlives a crash.
  void* const shared =
      mmap(nullptr, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail(Fault::environment, "could not map: {}", std::strerror(errno));
  uint64_t& seed = *static_cast<uint64_t*>(shared);
  int failures = 0;
  for (seed = first; seed < first + count && failures < kMostFailures;) {
    const int status = in_child([&](KeptKernels& kernels) {
      for (const uint64_t end = std::min(seed + kBatch, first + count); seed < end; ++seed) {
        const Configurations all = configurations_for(seed, seeds_per_level_3);
        if (judge(generate(seed).module(), all, kernels, true) != 0) return 1;
      }
      return 0;
    });
    if (status == 0) continue;
    ++failures;
    report(generate, seed++);
  }
  fmt::print("{} of {} modules failed, from seed {}\n", failures, seed - first, first);
  return failures > 0;
}

int check_files(std::span<const std::string_view> paths) {
  Configurations all = testing::configurations();
  for (int isa = 0; isa <= static_cast<int>(host_isa()); ++isa) {
    all.push_back(levels_for(isa).back());
  }
  int failures = 0;
  for (const std::string_view path : paths) {
    const bool agrees = check(read_file(std::string(path)), all, true) == 0;
    fmt::print("{}: {}\n", path, agrees ? "agrees" : "fails");
    failures += agrees ? 0 : 1;
  }
  return failures > 0;
}

uint64_t number(std::string_view text) {
  const std::optional<uint64_t> value = parse_number<uint64_t>(text);
  if (!value) fail(Fault::usage, "{}", kUsage);
  return *value;
}

int run(std::span<const std::string_view> words, Generate* generate = fuzz::generate) {
  if (!words.empty() && words[0] == "sharded") return run(words.subspan(1), generate_sharded);
  if (words.size() == 2 && words[0] == "print") {
    fmt::print("{}", generate(number(words[1])).module());
    return 0;
  }
  compiler::warm_up();
  if (words.size() > 1 && words[0] == "check") return check_files(words.subspan(1));
  if (words.empty() || words.size() > 3) fail(Fault::usage, "{}", kUsage);
  const uint64_t seeds_per_level_3 = words.size() > 2 ? number(words[2]) : 1;
  if (seeds_per_level_3 == 0) fail(Fault::usage, "{}", kUsage);
  return check_seeds(generate, number(words[0]), words.size() > 1 ? number(words[1]) : 0,
                     seeds_per_level_3);
}

}  // namespace
}  // namespace hlod::fuzz

int main(int argc, char** argv) {
  try {
    return hlod::fuzz::run(std::vector<std::string_view>(argv + 1, argv + argc));
  } catch (const hlod::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
