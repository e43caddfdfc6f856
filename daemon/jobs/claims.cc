#include "daemon/jobs/claims.h"

namespace hlod::daemon {
namespace {

/// A claim that is forgotten costs one more transfer of its module.
constexpr size_t kClaimsPerGeneration = 16 << 10;
/// After this long, the sender may have been suspended, so one more caller gets a turn.
constexpr std::chrono::seconds kLongestTurn{3};

}  // namespace

Claims::Turn::Turn(Claims& claims, const std::string& claim, const Caller& caller)
    : claims_(claims), claim_(claim) {
  std::unique_lock lock(claims.turns_mutex_);
  is_held_ = claims.turns_.try_emplace(claim, Clock::now()).second;
  if (is_held_) return;
  const auto is_over = [&] {
    const auto turn = claims.turns_.find(claim);
    if (turn == claims.turns_.end()) return true;
    is_held_ = Clock::now() - turn->second > kLongestTurn;
    if (is_held_) turn->second = Clock::now();
    return is_held_;
  };
  caller.wait(claims.turn_ended_, lock, is_over, Caller::kLongestCheckInterval);
}

Claims::Turn::~Turn() {
  if (!is_held_) return;
  const std::lock_guard lock(claims_.turns_mutex_);
  claims_.turns_.erase(claim_);
  claims_.turn_ended_.notify_all();
}

std::optional<std::string> Claims::find(const std::string& claim) {
  const std::shared_lock lock(requests_mutex_);
  for (const Requests* requests : {&newer_, &older_}) {
    if (const auto found = requests->find(claim); found != requests->end()) return found->second;
  }
  return std::nullopt;
}

void Claims::add(const std::string& claim, const std::string& request) {
  Requests forgotten;  // It is freed after the unlock.
  const std::lock_guard lock(requests_mutex_);
  if (newer_.size() == kClaimsPerGeneration) {
    forgotten = std::exchange(older_, std::exchange(newer_, {}));
  }
  newer_[claim] = request;
}

}  // namespace hlod::daemon
