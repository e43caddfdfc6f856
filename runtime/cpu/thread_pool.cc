#include "runtime/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/abi/float_mode.h"
#include "runtime/cpu/numa.h"
#include "runtime/cpu/team.h"
#include "support/cpu_quota.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod {
namespace {

constexpr int kMostThreads = Team::kMostMembers;

struct alignas(8) ThreadCounts {
  int usual = 0, most = 0;
};

ThreadCounts count_threads() {
  if (const char* setting = std::getenv("HLOD_THREADS"); setting && *setting) {
    const std::string_view text = setting;
    const int count = parse_number<int>(text).value_or(0);
    if (count >= 1 && count <= kMostThreads) return {count, count};
    fail(Fault::usage, "HLOD_THREADS is '{}'; it takes a number from 1 to {}", text, kMostThreads);
  }
  return {std::min(usable_processors(), kMostThreads), kMostThreads};
}

/// What with_threads has chosen for this thread.
struct Choice {
  int threads = 0;
  Team* borrowed = nullptr;
};
thread_local Choice choice;

/// The library's own workers. It is never destroyed, so that exit has no thread to wait for.
class ThreadPool {
 public:
  Team& team_of(int threads) {
    for (int self = started_; self < threads;) {
      if (started_.compare_exchange_weak(self, self + 1)) {
        start_worker(self++, threads == allowed_processors());
      }
    }
    return team_;
  }

 private:
  void start_worker(int self, bool fills_machine) {
    // The worker inherits this mask, which leaves the host program's signals to its own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      std::thread([this, self, fills_machine] {
        pthread_setname_np(pthread_self(), "hlod-pool");
        if (fills_machine) stay_on_node_of(self);
        team_.serve(self);
      }).detach();
    } catch (const std::system_error&) {
      // The threads that exist steal the shares of those that do not.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  Team team_{kMostThreads};
  std::atomic<int> started_{1};
};

// Neither of these is a function's static, because a fork could leave the guard of one locked for
// ever.
std::atomic<ThreadCounts> known_counts;
std::atomic<ThreadPool*> current_pool{nullptr};

/// A forked child has none of the workers, and may have copied the pool in any state.
[[gnu::constructor]] void forget_pool_in_children() {
  pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
}

ThreadPool& pool() {
  ThreadPool* existing = current_pool;
  if (existing) return *existing;
  auto fresh = std::make_unique<ThreadPool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

ThreadCounts counts() {
  if (ThreadCounts unknown; known_counts.load().usual == 0) {
    known_counts.compare_exchange_strong(unknown, count_threads());
  }
  return known_counts;
}

class ChoiceScope {
 public:
  explicit ChoiceScope(Choice inner) : outer_(std::exchange(choice, inner)) {}
  ~ChoiceScope() { choice = outer_; }
  ChoiceScope(const ChoiceScope&) = delete;
  ChoiceScope& operator=(const ChoiceScope&) = delete;

 private:
  Choice outer_;
};

/// Borrowed threads, for the length of one task. The first does the task, and the others serve it.
class Loan {
 public:
  Loan(int threads, detail::Task task, const void* body)
      : team_(threads), threads_(threads), task_(task), body_(body) {}

  void run(Threads lent) {
    const auto enter = [](void* loan, int32_t self) { static_cast<Loan*>(loan)->enter(self); };
    // The lender's whole team is asked for, since OpenMP ends the threads that a region leaves out.
    lent.lend(enter, this, lent.count);
    if (failure_) std::rethrow_exception(failure_);
    if (!has_run_) fail(Fault::usage, "`lend_threads` did not call `work` as thread 0");
  }

 private:
  /// No exception may cross the lender's frames.
  void enter(int self) noexcept {
    if (self < 0 || self >= threads_) return;
    const ChoiceScope scope({threads_, &team_});
    if (self > 0) return team_.serve(self);
    has_run_ = true;
    try {
      task_(body_);
    } catch (...) {
      failure_ = std::current_exception();
    }
    team_.dismiss();
  }

  Team team_;
  int threads_;
  detail::Task task_;
  const void* body_;
  bool has_run_ = false;
  std::exception_ptr failure_;
};

}  // namespace

int thread_count() { return choice.threads > 0 ? choice.threads : counts().usual; }

void detail::with_threads(Threads threads, Task task, const void* body) {
  if (threads.count == 0 && !threads.lend) return task(body);
  if (threads.count == 0) threads.count = thread_count();
  threads.count = std::min(threads.count, kMostThreads);
  const int allowed = std::min(threads.count, counts().most);
  if (threads.lend && allowed > 1) return Loan(allowed, task, body).run(threads);
  const ChoiceScope scope({allowed});
  task(body);
}

void detail::parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* body) {
  if (count <= 0) return;
  const FlushDenormals mode;
  const int64_t grains = count / std::max<int64_t>(grain, 1);
  const int threads = grains > 1 ? thread_count() : 1;
  if (threads == 1) return function(body, 0, count);
  // A call inside a range has the same threads as this one, whichever thread makes it.
  const auto in_range = [&, own = Choice{threads, choice.borrowed}](int64_t begin, int64_t end) {
    const ChoiceScope scope(own);
    function(body, begin, end);
  };
  const auto call = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<decltype(&in_range)>(erased))(begin, end);
  };
  (choice.borrowed ? *choice.borrowed : pool().team_of(threads))
      .run({call, &in_range, count, grains, threads});
}

}  // namespace hlod
