// The outcome of a handler whose work goes on after it has returned.
#pragma once

#include <condition_variable>
#include <mutex>

#include "runtime/ffi/abi.h"

namespace hlod::ffi {

class Future {
 public:
  /// Any thread may call it, once. `error` is null for success.
  void complete(abi::Error* error) {
    // It notifies under the lock, because the waiter then deletes the future.
    const std::lock_guard lock(mutex_);
    error_ = error;
    is_complete_ = true;
    completed_.notify_one();
  }

  abi::Error* wait() {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, [this] { return is_complete_; });
    return error_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable completed_;
  bool is_complete_ = false;
  abi::Error* error_ = nullptr;
};

}  // namespace hlod::ffi
