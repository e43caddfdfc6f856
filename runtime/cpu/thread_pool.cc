#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/abi/float_mode.h"
#include "runtime/cpu/cpu_quota.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kChunksPerThread = 32;
/// A worker spins for long enough to outlast the serial kernels between parallel ones, since waking
/// it costs about 50 µs.
constexpr std::chrono::microseconds kSpin{300};
/// Two cache lines, since processors fetch them in pairs.
constexpr size_t kFalseSharingBytes = 128;

int count_threads() {
  if (const char* setting = std::getenv("HLOD_THREADS"); setting && *setting) {
    const std::string_view text = setting;
    const int count = parse_number<int>(text).value_or(0);
    if (count >= 1 && count <= kMostThreads) return count;
    fail(Fault::usage, "HLOD_THREADS is '{}'; it takes a number from 1 to {}", text, kMostThreads);
  }
  return std::min(usable_processors(), kMostThreads);
}

/// Moves this thread off a processor, without tying it to another. Linux may start or wake a worker
/// beside its caller, and leave it there for tens of milliseconds while other processors idle.
void move_off(int processor) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/// A number that threads can wait on. Unlike a condition variable it has no lock, which a
/// descheduled thread could hold against the others.
class alignas(kFalseSharingBytes) Signal {
 public:
  std::atomic<uint32_t> value{0};

  /// Spins and then sleeps until `ready(value)`.
  template <class Ready>
  void await(const Ready& ready, bool yielding) {
    if (ready(value.load())) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    do {
      for (int i = 0; i < 128; ++i) {
        if (ready(value.load())) return;
        _mm_pause();
      }
      if (yielding) sched_yield();
    } while (std::chrono::steady_clock::now() < deadline);

    ++sleepers_;
    for (uint32_t seen = value; !ready(seen); seen = value) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleepers_;
  }

  /// Call after changing the value. Wakes all sleepers but `spare`.
  void wake(int spare = 0) {
    if (const int count = sleepers_ - spare; count > 0) futex(FUTEX_WAKE_PRIVATE, count);
  }

 private:
  void futex(int operation, uint32_t argument) {
    syscall(SYS_futex, &value, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<int> sleepers_{0};
};

struct alignas(8) Chunks {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t size() const { return end - begin; }
};

/// The chunks of one thread that nobody has claimed yet.
class alignas(kFalseSharingBytes) Share {
 public:
  void assign(Chunks chunks) { left_.store(chunks, std::memory_order_release); }

  /// Takes half of what is left: the owner from the front, and a thief from the back.
  Chunks claim(bool owner) {
    Chunks left = left_.load();
    while (left.size() > 0) {
      const uint32_t half = std::max(left.size() / 2, 1U);
      const uint32_t cut = owner ? left.begin + half : left.end - half;
      const Chunks front{left.begin, cut};
      const Chunks back{cut, left.end};
      if (left_.compare_exchange_weak(left, owner ? back : front)) return owner ? front : back;
    }
    return {};
  }

 private:
  std::atomic<Chunks> left_;
};

struct Job {
  detail::RangeFunction function = nullptr;
  const void* body = nullptr;
  int64_t count = 0;
  uint32_t chunks = 0;

  int64_t start_of(int64_t chunk) const {
    return chunk * (count / chunks) + chunk * (count % chunks) / chunks;
  }
};

/// Never destroyed, so that exit has no thread to wait for.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : shares_(threads) {}

  void start_workers() {
    // Workers inherit this mask, which leaves the host program's signals to its own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (int self = 1; self < threads(); ++self) {
      try {
        std::thread([this, self] { serve(self); }).detach();
      } catch (const std::system_error&) {
        break;  // The threads that exist steal the shares of those that do not.
      }
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  /// Does nothing and returns false if the pool is serving another call.
  bool try_run(const Job& job) {
    if (busy_.exchange(true)) return false;
    job_ = job;
    callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
    unfinished_.value.store(job.chunks, std::memory_order_relaxed);
    const uint32_t team = std::min<uint32_t>(job.chunks, threads());
    for (uint32_t i = 0; i < team; ++i) {
      shares_[i].assign({job.chunks * i / team, job.chunks * (i + 1) / team});
    }
    ++epoch_.value;
    epoch_.wake(threads() - static_cast<int>(team));

    work(0);
    unfinished_.await([](uint32_t chunks) { return chunks == 0; }, /*yielding=*/false);

    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  int threads() const { return static_cast<int>(shares_.size()); }

  [[noreturn]] void serve(int self) {
    pthread_setname_np(pthread_self(), "hlod-pool");
    const FlushDenormals mode;
    while (true) {
      const uint32_t served = epoch_.value;
      if (const int processor = sched_getcpu(); processor == callers_processor_)
        move_off(processor);
      work(self);
      // An idle worker yields, in case it shares a processor with a thread that has work.
      epoch_.await([&](uint32_t epoch) { return epoch != served; }, /*yielding=*/true);
    }
  }

  /// A thread reads job_ only while it holds a claim, and the call cannot end before that claim is
  /// counted as finished. So a worker that comes late finds either nothing or a valid chunk of a
  /// later call.
  void work(int self) {
    uint32_t finished = 0;
    for (int i = 0; i < threads(); ++i) {
      Share& share = shares_[(self + i) % threads()];
      for (Chunks chunks; (chunks = share.claim(i == 0)).size() > 0; finished += chunks.size()) {
        run(chunks);
      }
    }
    if (finished > 0 && (unfinished_.value -= finished) == 0) unfinished_.wake();
  }

  void run(Chunks chunks) {
    if (failed_) return;
    try {
      job_.function(job_.body, job_.start_of(chunks.begin), job_.start_of(chunks.end));
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  Signal epoch_;
  Signal unfinished_;
  alignas(kFalseSharingBytes) Job job_;
  std::atomic<int> callers_processor_{sched_getcpu()};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  alignas(kFalseSharingBytes) std::atomic<bool> busy_{false};
};

// Neither of these is a function's static, because a fork could leave the guard of one locked for
// ever.
std::atomic<int> known_thread_count{0};
std::atomic<ThreadPool*> current_pool{nullptr};

/// A forked child has none of the workers, and may have copied the pool in any state.
[[gnu::constructor]] void forget_pool_in_children() {
  pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
}

ThreadPool& pool() {
  ThreadPool* existing = current_pool;
  if (existing) return *existing;
  auto fresh = std::make_unique<ThreadPool>(thread_count());
  if (!current_pool.compare_exchange_strong(existing, fresh.get())) return *existing;
  ThreadPool& installed = *fresh.release();
  installed.start_workers();
  return installed;
}

}  // namespace

int thread_count() {
  if (int unknown = 0; known_thread_count == unknown) {
    known_thread_count.compare_exchange_strong(unknown, count_threads());
  }
  return known_thread_count;
}

void detail::parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* body) {
  if (count <= 0) return;
  const FlushDenormals mode;
  const int64_t grains = count / std::max<int64_t>(grain, 1);
  if (grains > 1 && thread_count() > 1) {
    const uint32_t chunks = std::min(grains, int64_t{kChunksPerThread} * thread_count());
    if (pool().try_run({function, body, count, chunks})) return;
  }
  function(body, 0, count);
}

}  // namespace hlod
