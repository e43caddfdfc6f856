#include "runtime/cpu/team.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <memory>
#include <utility>

#include "runtime/abi/float_mode.h"

namespace hlod {
namespace {

constexpr int kChunksPerThread = 32;
static_assert(kChunksPerThread * Team::kMostMembers <= UINT16_MAX);
constexpr int kMostShares = 128;
constexpr uint32_t kOneInnerJob = 1 << 16;
/// A worker spins for long enough to outlast the serial kernels between parallel ones, since waking
/// it costs about 50 µs.
constexpr std::chrono::microseconds kSpin{300};

/// The job whose chunk this thread is running.
struct Running {
  const Team* team = nullptr;
  int slot = -1;
};
thread_local Running running;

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

Team::Chunks Team::Share::claim(Claimant claimant, bool owner) {
  Chunks left = unclaimed.load();
  while (left.size() > 0 && claimant.member < left.threads &&
         (claimant.waits_for < 0 || claimant.waits_for == left.parent)) {
    const int half = std::max(left.size() / 2, 1);
    Chunks front = left, back = left;
    front.end = back.begin = owner ? left.begin + half : left.end - half;
    if (unclaimed.compare_exchange_weak(left, owner ? back : front)) return owner ? front : back;
  }
  return {};
}

Team::Team(int members) : members_(members), callers_processor_(sched_getcpu()) {
  threads_.value = members;
}

Team::~Team() {
  for (const Slot* slot : slots_) delete slot;
}

void Team::run(Job job) {
  const int parent = running.team == this ? running.slot : -1;
  const int limit = job.threads;
  const auto leave = [](std::atomic<int>* callers) { --*callers; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> counted(parent < 0 ? &callers_
                                                                              : nullptr);
  // Each other caller has a processor, which a member would only fight it for.
  if (counted) job.threads -= callers_++;
  const int number = job.threads > 1 ? take_slot() : -1;
  if (number < 0) return job.function(job.body, 0, job.count);
  publish(number, job, parent, limit);
  work(number, {});
  finish(number);
}

int Team::take_slot() {
  for (uint64_t taken = taken_; taken != UINT64_MAX;) {
    const int number = std::countr_one(taken);
    if (!taken_.compare_exchange_weak(taken, taken | uint64_t{1} << number)) continue;
    if (!slots_[number])
      slots_[number] = new Slot{std::vector<Share>(std::min(members_, kMostShares))};
    return number;
  }
  return -1;
}

void Team::publish(int number, const Job& job, int parent, int limit) {
  Slot& slot = *slots_[number];
  const int chunks = std::min<int64_t>(job.grains, kChunksPerThread * job.threads);
  const int needed = std::min(chunks, job.threads), shares = std::min(needed, kMostShares);
  slot.job = job;
  slot.chunks = chunks;
  slot.state.value.store(chunks, std::memory_order_relaxed);
  slot.shares_in_use.store(shares, std::memory_order_relaxed);
  if (number == 0) callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
  const auto start_of = [&](int share) { return static_cast<uint16_t>(chunks * share / shares); };
  for (int i = 0; i < shares; ++i) {
    slot.shares[i].unclaimed.store(
        {start_of(i), start_of(i + 1), static_cast<uint16_t>(job.threads),
         static_cast<int16_t>(parent)},
        std::memory_order_release);
  }
  open_ |= uint64_t{1} << number;

  const int before = static_cast<int>(threads_.value);
  const bool is_resized = before < limit || (before > limit && taken_ == 1);
  if (is_resized) {
    threads_.value = limit;
    threads_.wake();
  }
  ++epoch_.value;
  // When the limit changes, all wake, so that those beyond it leave the epoch to the others.
  epoch_.wake(is_resized || number > 0 ? 0 : job.threads - needed);
  if (parent < 0) return;
  Signal& outer = slots_[parent].load()->state;
  outer.value += kOneInnerJob;
  outer.wake();
}

void Team::finish(int number) {
  Slot& slot = *slots_[number];
  open_ &= ~(uint64_t{1} << number);
  for (uint32_t seen = slot.state.value; seen % kOneInnerJob != 0; seen = slot.state.value) {
    if (seen >= kOneInnerJob) work_on_all({.waits_for = number});
    const auto has_news = [&](uint32_t now) {
      return now % kOneInnerJob == 0 || now / kOneInnerJob != seen / kOneInnerJob;
    };
    slot.state.await(has_news, /*yielding=*/callers_.load(std::memory_order_relaxed) > 1);
  }
  const std::exception_ptr failure = std::exchange(slot.failure, nullptr);
  slot.failed.store(false, std::memory_order_relaxed);
  taken_ &= ~(uint64_t{1} << number);
  if (failure) std::rethrow_exception(failure);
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
    work_on_all({.member = self});
    epoch_.await([&](uint32_t epoch) { return epoch != served; }, /*yielding=*/true);
  }
}

void Team::dismiss() {
  dismissed_ = true;
  threads_.value = members_;
  threads_.wake();
  ++epoch_.value;
  epoch_.wake();
}

/// Members begin at different slots, so that they spread over the jobs.
void Team::work_on_all(Claimant claimant) {
  const uint64_t open = open_;
  const int first = claimant.member % std::max<int>(std::bit_width(open), 1);
  for (uint64_t left = std::rotr(open, first); left != 0; left &= left - 1) {
    work((first + std::countr_zero(left)) % kSlots, claimant);
  }
}

/// A thread reads a slot's job only while it holds a claim, and the job cannot end before that
/// claim is counted as finished. So a thread that comes late finds either nothing or a valid chunk
/// of a later job. It steals from its neighbours first, which share its NUMA node.
void Team::work(int number, Claimant claimant) {
  Slot& slot = *slots_[number];
  const Running outer = std::exchange(running, {this, number});
  const int shares = slot.shares_in_use.load(std::memory_order_relaxed);
  uint32_t finished = 0;
  for (int i = 0; i < shares; ++i) {
    Share& share = slot.shares[(claimant.member + i) % shares];
    const bool is_owner = i == 0 && claimant.member < shares && claimant.waits_for < 0;
    for (Chunks chunks; (chunks = share.claim(claimant, is_owner)).size() > 0;
         finished += chunks.size()) {
      slot.run(chunks);
    }
  }
  running = outer;
  if (finished > 0 && (slot.state.value -= finished) % kOneInnerJob == 0) slot.state.wake();
}

void Team::Slot::run(Chunks claimed) {
  if (failed) return;
  const auto start_of = [&](int64_t chunk) {
    return chunk * (job.count / chunks) + chunk * (job.count % chunks) / chunks;
  };
  try {
    job.function(job.body, start_of(claimed.begin), start_of(claimed.end));
  } catch (...) {
    if (!failed.exchange(true)) failure = std::current_exception();
  }
}

}  // namespace hlod
