#include "client/connect/retry.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

namespace hlod::client {
namespace {

/// The pause that a busy daemon asks for is clamped to this range, so that clients neither spin nor
/// hang.
constexpr double kShortestBusyPause = 0.01;
constexpr double kLongestBusyPause = 60;

void check_seconds(std::string_view what, double seconds) {
  if (!(seconds >= 0)) fail(Fault::usage, "{} of {} seconds makes no sense", what, seconds);
}

double random_between(double least, double most) {
  std::random_device random;  // Forked processes would share a seeded generator's state.
  return std::uniform_real_distribution(least, most)(random);
}

}  // namespace

Retry::Retry(Seconds deadline, const RetryPolicy& policy, std::function<void()> on_wait)
    : deadline_(deadline), policy_(policy), on_wait_(std::move(on_wait)) {
  check_seconds("a deadline", deadline.count());
  check_seconds("a first pause", policy.first_pause_seconds);
  check_seconds("a longest pause", policy.longest_pause_seconds);
  if (policy.tries < 1) fail(Fault::usage, "there must be at least 1 try, not {}", policy.tries);
}

std::optional<Seconds> Retry::time_left() const {
  if (deadline_.count() == 0 || std::isinf(deadline_.count())) return std::nullopt;
  const Seconds left = deadline_ - elapsed();
  if (left.count() <= 0) fail(Fault::cancelled, "the deadline of {:g} s passed", deadline_.count());
  return left;
}

Seconds Retry::tick() {
  if (on_wait_ && elapsed() >= next_tick_) {
    on_wait_();
    next_tick_ = elapsed() + kTickInterval;
  }
  return std::min(kTickInterval, time_left().value_or(kTickInterval));
}

void Retry::pause_after(const protocol::Unavailable& cause) {
  if (policy_.tries == 1) fail(Fault::environment, "{}", cause.what());
  double pause = 0;
  if (const auto* busy = dynamic_cast<const protocol::Busy*>(&cause)) {
    failures_ = 0;  // The daemon is alive and at work.
    pause = std::min(std::max(kShortestBusyPause, busy->retry_after_seconds), kLongestBusyPause);
    pause *= random_between(1, 1.5);
  } else {
    pause = std::ldexp(policy_.first_pause_seconds, failures_);
    pause = std::min(pause, policy_.longest_pause_seconds) * random_between(0.5, 1);
    if (++failures_ >= policy_.tries) {
      fail(Fault::environment, "{} (tried {} times)", cause.what(), failures_);
    }
  }
  for (const Seconds end = elapsed() + Seconds(pause); elapsed() < end;) {
    const Seconds longest = tick();
    std::this_thread::sleep_for(std::min(longest, end - elapsed()));
  }
}

}  // namespace hlod::client
