#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "sdk/collectives/rendezvous.h"
#include "tests/catch.h"
#include "tests/harness.h"

namespace hlod::testing {
namespace {

/// A job whose ranks are threads, each with connections of its own.
struct Job {
  explicit Job(int ranks, const char* timeout = "100") : ranks(ranks) {
    ::setenv("HLOD_COLLECTIVE_TIMEOUT", timeout, 1);
    std::signal(SIGPIPE, SIG_IGN);  // As Python does.
  }

  std::unique_ptr<Peers> join(int rank) const {
    return collectives::join_job(rank, ranks, collectives::meet_at(address, rank, ranks));
  }

  /// What `work` returns or throws in each of the first `count` ranks.
  std::vector<std::string> run(const std::function<std::string(int, Peers&)>& work,
                               int count = 0) const {
    std::vector<std::future<std::string>> running;
    for (int rank = 0; rank < (count > 0 ? count : ranks); ++rank) {
      running.push_back(std::async(std::launch::async, [&, rank]() -> std::string {
        try {
          return work(rank, *join(rank));
        } catch (const Error& error) {
          return error.what();
        }
      }));
    }
    std::vector<std::string> outcomes;
    for (auto& outcome : running) outcomes.push_back(outcome.get());
    return outcomes;
  }

  static inline int made = 0;
  int ranks;
  std::string address = fmt::format("@hlod-collectives-test-{}-{}", ::getpid(), ++made);
};

/// `root` may use x, an f32[12] that counts from 100 times the rank, and y, its first three.
Executable with_root(std::string_view root, int replicas) {
  return compile(fmt::format(R"(HloModule m
    sum {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }}
    most {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }}
    ENTRY main {{
      id = u32[] replica-id()  rank = f32[] convert(id)  hundred = f32[] constant(100)
      first = f32[] multiply(rank, hundred)  firsts = f32[12] broadcast(first), dimensions={{}}
      steps = f32[12] iota(), iota_dimension=0
      x = f32[12] add(firsts, steps)
      y = f32[3] slice(x), slice={{[0:3]}}
      large = f32[200000,12] broadcast(x), dimensions={{1}}
      ROOT root = {}
    }})",
                             root),
                 {.level = Level::eager, .replicas = replicas});
}

/// The first and the last element of each result.
std::string ends(const Executable& executable, int rank, Peers& peers) {
  const std::vector<Result> results = executable.run_replica(rank, peers, {});
  std::string text;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::span values(reinterpret_cast<const float*>(results[i].data),
                           executable.results()[i].bytes() / sizeof(float));
    text += fmt::format("{}{:g}..{:g}", i > 0 ? " " : "", values.front(), values.back());
  }
  return text;
}

constexpr std::string_view kSum = "f32[12] all-reduce(x), to_apply=sum";

TEST_CASE("collectives run between ranks") {
  using Texts = std::vector<std::string>;
  const auto [root, expected] = GENERATE(table<std::string, Texts>({
      {"(f32[12], f32[3], f32[]) all-reduce(x, y, rank), to_apply=sum",
       Texts(3, "300..333 300..306 3..3")},
      {"f32[200000,12] all-reduce(large), to_apply=most", Texts(3, "200..211")},
      {"f32[12] all-reduce(x), replica_groups={{0,2},{1}}, to_apply=sum",
       {"200..222", "100..111", "200..222"}},
      {"(f32[36], f32[9]) all-gather(x, y), dimensions={0}", Texts(3, "0..211 0..202")},
      {"(f32[4], f32[1]) reduce-scatter(x, y), dimensions={0}, to_apply=sum",
       {"300..309 300..300", "312..321 303..303", "324..333 306..306"}},
      {"f32[12] all-to-all(x), dimensions={0}", {"0..203", "4..207", "8..211"}},
      {"f32[12] collective-permute(x), source_target_pairs={{2,0},{0,1}}",
       {"200..211", "0..11", "0..0"}},
  }));
  CAPTURE(root);
  const Executable executable = with_root(root, 3);
  CHECK(Job(3).run([&](int rank, Peers& peers) {
    ends(executable, rank, peers);
    return ends(executable, rank, peers);
  }) == expected);
}

TEST_CASE("ranks may run different executables with the same collectives") {
  const Executable each[] = {with_root(kSum, 2),
                             with_root("f32[12] all-reduce(steps), to_apply=sum", 2)};
  CHECK(Job(2).run([&](int rank, Peers& peers) { return ends(each[rank], rank, peers); }) ==
        std::vector<std::string>(2, "0..22"));
}

TEST_CASE("ranks in different collectives both get an error") {
  const Executable each[] = {with_root(kSum, 2),
                             with_root(GENERATE("f32[12] all-reduce(x), to_apply=most",
                                                "f32[3] all-reduce(y), to_apply=sum",
                                                "f32[12] all-to-all(x), dimensions={0}"),
                                       2)};
  const auto errors =
      Job(2).run([&](int rank, Peers& peers) { return ends(each[rank], rank, peers); });
  CHECK_THAT(errors[0] + errors[1], ContainsSubstring("have reached different collectives"));
  for (const std::string& error : errors) CHECK(error.starts_with("rank"));
}

TEST_CASE("a rank that is killed fails the others, for good") {
  const Executable sum = with_root(kSum, 3);
  const Job job(3);
  const pid_t child = ::fork();
  if (child == 0) {
    const auto peers = job.join(2);
    ends(sum, 2, *peers);
    ::raise(SIGKILL);
  }
  const auto errors = job.run(
      [&](int rank, Peers& peers) {
        try {
          while (true) ends(sum, rank, peers);
        } catch (const Error&) {
          return ends(sum, rank, peers);
        }
      },
      2);
  ::waitpid(child, nullptr, 0);
  CHECK_THAT(errors[0] + errors[1], ContainsSubstring("has lost rank 2"));
  for (const std::string& error : errors) CHECK_THAT(error, ContainsSubstring("has lost rank"));
}

TEST_CASE("a rank that never comes is named") {
  const auto nothing = [](int, Peers&) { return ""; };
  CHECK_THAT(Job(3, "0.1").run(nothing, 1)[0], ContainsSubstring("ranks 1, 2 of 3 did not come"));
  CHECK_THROWS_WITH(Job(2, "0.1").join(1), ContainsSubstring("rank 0 of 2 did not come"));
  CHECK_THROWS_WITH(Job(2, "soon").join(1), ContainsSubstring("HLOD_COLLECTIVE_TIMEOUT is 'soon'"));
}

TEST_CASE("a rank that never reaches a collective is named") {
  const Executable sum = with_root(kSum, 2);
  std::unique_ptr<Peers> ranks[2];
  // The time-out covers joining too, which a loaded machine may miss.
  for (int attempt = 1; !(ranks[0] && ranks[1]); ++attempt) {
    REQUIRE(attempt < 30);
    const Job job(2, fmt::format("{}", 0.3 * attempt).c_str());
    const auto join = [&](int rank) { ranks[rank] = nullptr, ranks[rank] = job.join(rank); };
    const std::future<void> joined[] = {std::async(std::launch::async, join, 0),
                                        std::async(std::launch::async, join, 1)};
  }
  CHECK_THROWS_WITH(ends(sum, 0, *ranks[0]), ContainsSubstring("rank 1 did not answer rank 0"));
}

}  // namespace
}  // namespace hlod::testing
