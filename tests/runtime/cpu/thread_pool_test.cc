#include "runtime/cpu/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <latch>
#include <limits>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "runtime/abi/float_mode.h"
#include "tests/catch.h"

namespace hlod {
namespace {

constexpr int kThreads = 4;

/// Whatever the machine has, these tests need workers.
[[gnu::constructor]] void fix_thread_count() { setenv("HLOD_THREADS", "4", /*overwrite=*/1); }

bool covers_once(int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  std::atomic<bool> too_short = false;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (end - begin < std::min(grain, count)) too_short = true;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return !too_short && std::ranges::count(visits, 1) == count;
}

/// Runs `body` once on each thread of the pool, with all of them inside the call at once.
template <class F>
void on_every_thread(const F& body) {
  std::latch arrived(thread_count());
  parallel_for(thread_count(), 1, [&](int64_t, int64_t) {
    arrived.arrive_and_wait();
    body();
  });
}

std::set<std::thread::id> threads_that_work() {
  std::mutex mutex;
  std::set<std::thread::id> seen;
  const auto note = [&] {
    const std::lock_guard lock(mutex);
    seen.insert(std::this_thread::get_id());
  };
  on_every_thread(note);
  for (int repeat = 0; repeat < 200; ++repeat) {
    parallel_for(1000, 1, [&](int64_t, int64_t) { note(); });
  }
  return seen;
}

using Work = void(void* task, int32_t thread);
thread_local bool is_lent = false;

void lend(Work* work, void* task, int32_t count) {
  std::vector<std::jthread> others;
  for (int32_t i = 1; i < count; ++i) {
    others.emplace_back([=] {
      is_lent = true;
      work(task, i);
    });
  }
  work(task, 0);
}

bool flushes_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half * 2 == 0;
}

/// Runs `body` in a child, which then exits as a program does. Returns its wait status.
template <class F>
int status_in_child(const F& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("HLOD_THREADS sets the thread count") { CHECK(thread_count() == kThreads); }

TEST_CASE("ranges cover the count once and respect the grain") {
  const int64_t count = GENERATE(0, 1, 2, 5, 127, 129, 10'000);
  const int64_t grain = GENERATE(0, 1, 3, 64, 20'000);
  CAPTURE(count, grain);
  for (int repeat = 0; repeat < 50; ++repeat) REQUIRE(covers_once(count, grain));
}

TEST_CASE("the largest count does not overflow") {
  std::atomic<int64_t> total = 0;
  parallel_for(INT64_MAX, 1, [&](int64_t begin, int64_t end) { total += end - begin; });
  CHECK(total == INT64_MAX);
}

TEST_CASE("the others take over the share of a thread that is held up") {
  constexpr int64_t kCount = 2 * kThreads;
  std::latch others(kCount - 1);
  int64_t held = 0;
  parallel_for(kCount, 1, [&](int64_t begin, int64_t end) {
    if (begin > 0) return others.count_down(end - begin);
    held = end;
    others.wait();
  });
  CHECK(held == 1);
}

TEST_CASE("calls may be nested and concurrent") {
  std::atomic<int> failures = 0;
  on_every_thread([&] { failures += !covers_once(1000, 1); });
  {
    std::vector<std::jthread> callers;
    for (int i = 0; i < 4; ++i) {
      callers.emplace_back([&] {
        for (int repeat = 0; repeat < 500; ++repeat) failures += !covers_once(200, 1);
      });
    }
  }
  CHECK(failures == 0);
}

TEST_CASE("a nested call gets the threads that are idle, the waiting caller among them") {
  const auto caller = std::this_thread::get_id();
  std::latch both(2);
  std::atomic<int> inner = 0;
  parallel_for(2, 1, [&](int64_t, int64_t) {
    both.arrive_and_wait();
    if (std::this_thread::get_id() != caller) on_every_thread([&] { ++inner; });
  });
  CHECK(inner == kThreads);
}

TEST_CASE("a second caller gets workers while the first is still at work") {
  std::latch first_is_inside(1), second_is_done(1), pair(2);
  const std::jthread first([&] {
    parallel_for(2, 1, [&](int64_t begin, int64_t) {
      if (begin > 0) return;
      first_is_inside.count_down();
      second_is_done.wait();
    });
  });
  first_is_inside.wait();
  std::atomic<int> met = 0;
  parallel_for(2, 1, [&](int64_t, int64_t) {
    pair.arrive_and_wait();
    ++met;
  });
  second_is_done.count_down();
  CHECK(met == 2);
}

TEST_CASE("a worker's exception reaches the caller, and the pool lives on") {
  const auto caller = std::this_thread::get_id();
  const auto fail_on_workers = [&] {
    if (std::this_thread::get_id() != caller) throw std::runtime_error("from a worker");
  };
  CHECK_THROWS_WITH(on_every_thread(fail_on_workers), "from a worker");
  CHECK(covers_once(1000, 1));
}

TEST_CASE("bodies flush denormals and round to nearest, and the caller's mode comes back") {
  std::fesetround(FE_UPWARD);
  const unsigned before = _mm_getcsr();
  std::atomic<int> in_mode = 0;
  on_every_thread(
      [&] { in_mode += flushes_denormals() && _MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST; });
  const unsigned after = _mm_getcsr();
  std::fesetround(FE_TONEAREST);
  CHECK(in_mode == kThreads);
  CHECK(after == before);
  CHECK_FALSE(flushes_denormals());
}

TEST_CASE("workers block signals, and the caller does not") {
  std::atomic<int> blocking = 0;
  on_every_thread([&] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    blocking += sigismember(&mask, SIGINT);
  });
  CHECK(blocking == kThreads - 1);
}

TEST_CASE("just as many threads work as are asked for, up to HLOD_THREADS") {
  const bool borrows = GENERATE(false, true);
  for (const int count : {1, 2, 4, 2, 3, 100, 1}) {
    CAPTURE(borrows, count);
    with_threads({count, borrows ? lend : nullptr},
                 [&] { CHECK(std::ssize(threads_that_work()) == std::min(count, kThreads)); });
  }
  CHECK(thread_count() == kThreads);
}

TEST_CASE("borrowed threads work in the kernels' mode, and may nest calls") {
  std::atomic<int> lent = 0, in_order = 0;
  with_threads({kThreads, lend}, [&] {
    on_every_thread([&] {
      lent += is_lent;
      in_order += flushes_denormals() && covers_once(1000, 1);
    });
  });
  CHECK(lent == kThreads - 1);
  CHECK(in_order == kThreads);
}

TEST_CASE("an exception on a borrowed thread reaches the caller") {
  const auto fail_if_lent = [] {
    if (is_lent) throw std::runtime_error("from a guest");
  };
  CHECK_THROWS_WITH(with_threads({kThreads, lend}, [&] { on_every_thread(fail_if_lent); }),
                    "from a guest");
  CHECK(covers_once(1000, 1));
}

TEST_CASE("a lender may have no thread to spare, but must use the caller's") {
  const auto lend_late = [](Work* work, void* task, int32_t) {
    work(task, 0);
    work(task, 1);
  };
  with_threads({kThreads, lend_late}, [] { CHECK(covers_once(1000, 1)); });
  CHECK_THROWS_WITH(with_threads({kThreads, [](Work*, void*, int32_t) {}}, [] {}),
                    ContainsSubstring("did not call `work` as thread 0"));
}

TEST_CASE("a child forked in the middle of a call has workers of its own, and exits") {
  std::latch inside(1), forked(1);
  const std::jthread caller([&] {
    parallel_for(2, 1, [&](int64_t begin, int64_t) {
      if (begin == 0) inside.count_down();
      forked.wait();
    });
  });
  inside.wait();
  const int status = status_in_child([] {
    on_every_thread([] {});
    return covers_once(1000, 1);
  });
  forked.count_down();
  CHECK(status == 0);
}

}  // namespace
}  // namespace hlod
