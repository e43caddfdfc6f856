#include "runtime/cpu/team.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/abi/float_mode.h"

namespace hlod {
namespace {

constexpr int kChunksPerThread = 32;
static_assert(kChunksPerThread * Team::kMostMembers <= UINT16_MAX);
/// A worker spins for long enough to outlast the serial kernels between parallel ones, since waking
/// it costs about 50 µs.
constexpr std::chrono::microseconds kSpin{300};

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

}  // namespace

void Team::Signal::await(const auto& ready, bool yielding) {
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

void Team::Signal::wake(int spare) {
  if (const int count = sleepers_ - spare; count > 0) futex(FUTEX_WAKE_PRIVATE, count);
}

void Team::Signal::futex(int operation, uint32_t argument) {
  syscall(SYS_futex, &value, operation, argument, nullptr, nullptr, 0);
}

Team::Chunks Team::Share::claim(int self, bool owner) {
  Chunks left = unclaimed.load();
  while (left.size() > 0 && self < left.threads) {
    const int half = std::max(left.size() / 2, 1);
    Chunks front = left, back = left;
    front.end = back.begin = owner ? left.begin + half : left.end - half;
    if (unclaimed.compare_exchange_weak(left, owner ? back : front)) return owner ? front : back;
  }
  return {};
}

Team::Team(int members) : shares_(members), callers_processor_(sched_getcpu()) {
  threads_.value = members;
}

bool Team::try_run(const Job& job) {
  if (busy_.exchange(true)) return false;
  const int chunks = std::min<int64_t>(job.grains, kChunksPerThread * job.threads);
  job_ = job;
  chunks_ = chunks;
  callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
  unfinished_.value.store(chunks, std::memory_order_relaxed);
  const int needed = std::min(chunks, job.threads);
  const auto start_of = [&](int member) { return static_cast<uint16_t>(chunks * member / needed); };
  for (int i = 0; i < needed; ++i) {
    shares_[i].unclaimed.store({start_of(i), start_of(i + 1), job.threads},
                               std::memory_order_release);
  }
  const bool is_resized = std::cmp_not_equal(threads_.value.load(), job.threads);
  if (is_resized) {
    threads_.value = job.threads;
    threads_.wake();
  }
  ++epoch_.value;
  // When the limit changes, all wake, so that those beyond it leave the epoch to the others.
  epoch_.wake(is_resized ? 0 : job.threads - needed);

  work(0, job.threads);
  unfinished_.await([](uint32_t left) { return left == 0; }, /*yielding=*/false);

  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
  return true;
}

void Team::serve(int self) {
  const FlushDenormals mode;
  while (true) {
    const uint32_t served = epoch_.value;
    const int threads = static_cast<int>(threads_.value);
    if (dismissed_) return;
    // An idle member yields, in case it shares a processor with a thread that has work.
    if (self >= threads) {
      threads_.await([&](int limit) { return self < limit; }, /*yielding=*/true);
      continue;
    }
    if (const int processor = sched_getcpu(); processor == callers_processor_) move_off(processor);
    work(self, threads);
    epoch_.await([&](uint32_t epoch) { return epoch != served; }, /*yielding=*/true);
  }
}

void Team::dismiss() {
  dismissed_ = true;
  threads_.value = shares_.size();
  threads_.wake();
  ++epoch_.value;
  epoch_.wake();
}

/// A thread reads job_ only while it holds a claim, and the call cannot end before that claim is
/// counted as finished. So a worker that comes late finds either nothing or a valid chunk of a
/// later call.
void Team::work(int self, int threads) {
  uint32_t finished = 0;
  for (int i = 0; i < threads; ++i) {
    Share& share = shares_[(self + i) % threads];
    for (Chunks chunks; (chunks = share.claim(self, i == 0)).size() > 0;
         finished += chunks.size()) {
      run(chunks);
    }
  }
  if (finished > 0 && (unfinished_.value -= finished) == 0) unfinished_.wake();
}

void Team::run(Chunks chunks) {
  if (failed_) return;
  const auto start_of = [&](int64_t chunk) {
    return chunk * (job_.count / chunks_) + chunk * (job_.count % chunks_) / chunks_;
  };
  try {
    job_.function(job_.body, start_of(chunks.begin), start_of(chunks.end));
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace hlod
