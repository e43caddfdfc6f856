#include "daemon/jobs/scheduler.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "proto/protocol.h"

namespace hlod::daemon {
namespace {

constexpr double kRetryAfterSeconds = 0.25;

}  // namespace

Scheduler::Slot::Slot(Scheduler& scheduler, const Peer& client, Size size, const Caller& caller)
    : scheduler_(scheduler), client_(client), size_(size) {
  std::unique_lock lock(scheduler.mutex_);
  scheduler.enter(*this);
  try {
    caller.wait(decided_, lock, [&] {
      // Nothing signals that the running jobs have become long, so each waiter checks.
      if (state_ == State::waiting && size_ != Size::large) scheduler.hand_out_slots();
      return state_ != State::waiting;
    });
  } catch (...) {
    if (state_ != State::refused) scheduler.leave(*this);
    throw;
  }
  if (state_ == State::refused) {
    throw protocol::Busy(
        fmt::format("the daemon's queue is full (queue_limit is {})", scheduler.queue_limit_),
        kRetryAfterSeconds);
  }
}

Scheduler::Slot::~Slot() {
  const std::lock_guard lock(scheduler_.mutex_);
  scheduler_.leave(*this);
}

int Scheduler::queued() {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(waiting_.size());
}

void Scheduler::enter(Slot& slot) {
  for (Share* share : {&user_of(slot), &process_of(slot)}) {
    if (share->place == 0) share->place = ++last_place_;
    ++share->waiting;
  }
  waiting_.push_back(&slot);
  hand_out_slots();
  if (std::ssize(waiting_) > queue_limit_) refuse_from_longest_line();
}

void Scheduler::leave(Slot& slot) {
  const bool was_waiting = slot.state_ == Slot::State::waiting;
  (was_waiting ? waiting_ : running_).remove(&slot);
  if (slot.state_ == Slot::State::held_as_extra) --extras_;
  for (const pid_t pid : {kAllProcesses, slot.client_.pid}) {
    const auto found = shares_.find({slot.client_.uid, pid});
    Share& share = found->second;
    --(was_waiting ? share.waiting : share.running);
    if (share.waiting + share.running == 0) shares_.erase(found);
  }
  hand_out_slots();
}

void Scheduler::hand_out_slots() {
  while (!waiting_.empty() && std::ssize(running_) - extras_ < slots_) {
    grant(*next_in_line(0), Slot::State::held);
  }
  // While any running job is recent, its slot is likely to come free before another worker could
  // start.
  if (waiting_.empty() || extras_ == static_cast<int>(Size::small) ||
      Clock::now() - running_.back()->granted_ < long_job_) {
    return;
  }
  if (Slot* quick = next_in_line(extras_ + 1)) grant(*quick, Slot::State::held_as_extra);
}

Scheduler::Slot* Scheduler::next_in_line(int least_extras) {
  auto eligible = waiting_ | std::views::filter([&](const Slot* slot) {
                    return static_cast<int>(slot->size_) >= least_extras;
                  });
  const auto first = std::ranges::min_element(eligible, {}, [&](const Slot* slot) {
    const Share& user = user_of(*slot);
    const Share& process = process_of(*slot);
    return std::tuple(user.running, user.place, process.running, process.place,
                      slot->size_ == Size::large);
  });
  return first == eligible.end() ? nullptr : *first;
}

void Scheduler::grant(Slot& slot, Slot::State state) {
  running_.splice(running_.end(), waiting_, std::ranges::find(waiting_, &slot));
  if (state == Slot::State::held_as_extra) ++extras_;
  for (Share* share : {&user_of(slot), &process_of(slot)}) {
    --share->waiting;
    ++share->running;
    share->place = ++last_place_;
  }
  slot.state_ = state;
  slot.granted_ = Clock::now();
  slot.decided_.notify_one();
}

/// Refuses the newest job of the client with the most waiting, so that a client that fills the
/// queue harms only itself.
void Scheduler::refuse_from_longest_line() {
  Slot& last = *std::ranges::max(waiting_ | std::views::reverse, {}, [&](const Slot* slot) {
    return std::pair(user_of(*slot).waiting, process_of(*slot).waiting);
  });
  leave(last);
  last.state_ = Slot::State::refused;
  last.decided_.notify_one();
}

}  // namespace hlod::daemon
