#include "daemon/jobs/scheduler.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "proto/protocol.h"

namespace hlod::daemon {
namespace {

constexpr double kRetryAfterSeconds = 0.25;

}  // namespace

Scheduler::Turn::Turn(Scheduler& scheduler, const Peer& client, Size size, const Caller& caller)
    : scheduler_(scheduler), client_(client), size_(size) {
  std::unique_lock lock(scheduler.mutex_);
  scheduler.enter(*this);
  try {
    caller.wait(decided_, lock, [&] {
      // No event says that the running jobs have become long.
      if (state_ == State::waiting && size_ != Size::large) scheduler.hand_out_turns();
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

Scheduler::Turn::~Turn() {
  const std::lock_guard lock(scheduler_.mutex_);
  scheduler_.leave(*this);
}

int Scheduler::queued() {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(waiting_.size());
}

void Scheduler::enter(Turn& turn) {
  for (Share* share : {&user_of(turn), &process_of(turn)}) {
    if (share->place == 0) share->place = ++last_place_;
    ++share->waiting;
  }
  waiting_.push_back(&turn);
  hand_out_turns();
  if (std::ssize(waiting_) > queue_limit_) refuse_from_longest_line();
}

void Scheduler::leave(Turn& turn) {
  const bool was_waiting = turn.state_ == Turn::State::waiting;
  (was_waiting ? waiting_ : running_).remove(&turn);
  if (turn.state_ == Turn::State::held_as_extra) --extras_;
  for (const pid_t pid : {kAllProcesses, turn.client_.pid}) {
    const auto found = shares_.find({turn.client_.uid, pid});
    Share& share = found->second;
    --(was_waiting ? share.waiting : share.running);
    if (share.waiting + share.running == 0) shares_.erase(found);
  }
  hand_out_turns();
}

void Scheduler::hand_out_turns() {
  while (!waiting_.empty() && std::ssize(running_) - extras_ < turns_) {
    grant(*next_in_line(0), Turn::State::held);
  }
  // While any job is young, a turn is likely to come free sooner than another worker starts.
  if (waiting_.empty() || extras_ == static_cast<int>(Size::small) ||
      Clock::now() - running_.back()->granted_ < long_job_) {
    return;
  }
  if (Turn* quick = next_in_line(extras_ + 1)) grant(*quick, Turn::State::held_as_extra);
}

Scheduler::Turn* Scheduler::next_in_line(int least_extras) {
  auto eligible = waiting_ | std::views::filter([&](const Turn* turn) {
                    return static_cast<int>(turn->size_) >= least_extras;
                  });
  const auto first = std::ranges::min_element(eligible, {}, [&](const Turn* turn) {
    const Share& user = user_of(*turn);
    const Share& process = process_of(*turn);
    return std::tuple(user.running, user.place, process.running, process.place,
                      turn->size_ == Size::large);
  });
  return first == eligible.end() ? nullptr : *first;
}

void Scheduler::grant(Turn& turn, Turn::State state) {
  running_.splice(running_.end(), waiting_, std::ranges::find(waiting_, &turn));
  if (state == Turn::State::held_as_extra) ++extras_;
  for (Share* share : {&user_of(turn), &process_of(turn)}) {
    --share->waiting;
    ++share->running;
    share->place = ++last_place_;
  }
  turn.state_ = state;
  turn.granted_ = Clock::now();
  turn.decided_.notify_one();
}

/// So a client that fills the queue holds up nobody but itself.
void Scheduler::refuse_from_longest_line() {
  Turn& last = *std::ranges::max(waiting_ | std::views::reverse, {}, [&](const Turn* turn) {
    return std::pair(user_of(*turn).waiting, process_of(*turn).waiting);
  });
  leave(last);
  last.state_ = Turn::State::refused;
  last.decided_.notify_one();
}

}  // namespace hlod::daemon
