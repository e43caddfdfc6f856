#include "sdk/pjrt/dispatch/completion.h"

#include <utility>

namespace hlod::pjrt {

const Status* Completion::failure() const {
  switch (state_) {
    case State::pending: return nullptr;
    case State::finished: return failure_.get();
    case State::orphaned: break;
  }
  static const auto* const forked = new Status(
      abi::Code::cancelled, "hlod: the process forked while it was still computing this array");
  return forked;
}

void Completion::wait() {
  if (is_ready()) return;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_ready(); });
}

bool Completion::wait_for(std::chrono::nanoseconds patience) {
  if (is_ready()) return true;
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [&] { return is_ready(); });
}

bool Completion::defer(std::vector<std::function<void()>>& list, std::function<void()>& call) {
  if (is_ready()) return false;
  const std::lock_guard lock(mutex_);
  if (is_ready()) return false;
  list.push_back(std::move(call));
  return true;
}

void Completion::then(std::function<void()> listener) {
  if (!defer(listeners_, listener)) listener();
}

void Completion::extend(std::function<void()> step) {
  if (!defer(steps_, step) && !failure()) step();
}

void Completion::finish(std::unique_ptr<Status> failure) {
  std::unique_lock lock(mutex_);
  while (!steps_.empty()) {
    auto steps = std::exchange(steps_, {});
    lock.unlock();
    for (const auto& step : steps) {
      if (!failure) step();
    }
    steps.clear();
    lock.lock();
  }
  failure_ = std::move(failure);
  state_ = State::finished;
  const auto listeners = std::exchange(listeners_, {});
  lock.unlock();
  changed_.notify_all();
  for (const auto& listener : listeners) listener();
}

void Completion::orphan() {
  if (!is_ready()) state_ = State::orphaned;
}

}  // namespace hlod::pjrt
