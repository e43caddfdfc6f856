#include "runtime/kernels/replicas/replicas.h"

#include <algorithm>
#include <thread>

#include "runtime/cpu/memory.h"
#include "runtime/cpu/thread_pool.h"
#include "support/error.h"

namespace hlod {

namespace {

/// A thread's stack is an allocation too, so idle memory is given up before this fails.
std::jthread start_thread(const std::function<void()>& work) {
  try {
    return std::jthread(work);
  } catch (const std::system_error&) {
    release_idle_memory();
    return std::jthread(work);
  }
}

}  // namespace

void ReplicaSet::run(const std::function<void(int)>& work) {
  {
    // A replica's memory may be read until all have stopped, so the caller owns all of it.
    std::vector<std::jthread> threads;
    // The replicas wait for this lock, so that none overwrites a donated argument in a run that
    // cannot take place.
    std::unique_lock gate(mutex_);
    try {
      threads.reserve(count_ - 1);
      for (int number = 1; number < count_; ++number) {
        threads.push_back(start_thread([&, number, sharing = thread_count()] {
          with_threads({sharing}, [&] { run_one(number, work); });
        }));
      }
    } catch (const std::exception& error) {
      stop(std::make_exception_ptr(Error(
          Fault::environment, fmt::format("cannot start a thread per replica: {}", error.what()))));
    }
    gate.unlock();
    run_one(0, work);
  }
  if (error_) std::rethrow_exception(error_);
}

void ReplicaSet::run_one(int self, const std::function<void(int)>& work) {
  if (const std::lock_guard lock(mutex_); error_) return;
  std::exception_ptr error;
  try {
    work(self);
  } catch (const Error& cause) {
    error = count_ == 1 ? std::current_exception()
                        : std::make_exception_ptr(Error(
                              cause.fault(), fmt::format("replica {}: {}", self, cause.what())));
  } catch (...) {
    error = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  if (error) stop(error);
  ++finished_;
  fail_if_stuck();
}

void ReplicaSet::exchange(int self, const Handover& handover, const std::byte* operand,
                          std::byte* result) {
  std::unique_lock lock(mutex_);
  for (const auto& send : handover.sends) {
    offers_[{self, send.first}] = {handover.signature, operand};
  }
  changed_.notify_all();
  for (const auto& [source, moves] : handover.receives) {
    const std::pair route(source, self);
    wait(lock, self, [&] { return offers_.contains(route); });
    const Offer offer = offers_.at(route);
    if (offer.signature != handover.signature) {
      refuse("it has reached another collective than replica {} has", source);
    }
    lock.unlock();
    handover.copy(moves, offer.data, result);
    lock.lock();
    offers_.erase(route);
    changed_.notify_all();
  }
  wait(lock, self, [&] {
    return std::ranges::none_of(
        handover.sends, [&](const auto& send) { return offers_.contains({self, send.first}); });
  });
}

void ReplicaSet::wait(std::unique_lock<std::mutex>& lock, int self, const Condition& ready) {
  if (!error_ && !ready()) {
    waits_[self] = &ready;
    fail_if_stuck();
    changed_.wait(lock, [&] { return error_ || ready(); });
    waits_[self] = nullptr;
  }
  if (error_) fail(Fault::cancelled, "another replica failed");
}

void ReplicaSet::fail_if_stuck() {
  const auto is_blocked = [](const Condition* wait) { return wait && !(*wait)(); };
  const int64_t blocked = std::ranges::count_if(waits_, is_blocked);
  if (blocked == 0 || blocked + finished_ < count_) return;
  stop(std::make_exception_ptr(Error(
      Fault::refused, fmt::format("replica {} waits in a collective that its peers never reach",
                                  std::ranges::find_if(waits_, is_blocked) - waits_.begin()))));
}

void ReplicaSet::stop(std::exception_ptr error) {
  if (!error_) error_ = std::move(error);
  changed_.notify_all();
}

}  // namespace hlod
