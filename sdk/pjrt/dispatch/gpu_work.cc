#include "sdk/pjrt/dispatch/gpu_work.h"

#include <deque>
#include <thread>

#include "runtime/cuda/device.h"

namespace hlod::pjrt {
namespace {

/// A thread that waits for one GPU's events, in order. It ends when there are none.
class GpuWatcher {
 public:
  Done watch() {
    Pending pending{std::make_unique<cuda::Event>(), std::make_shared<Completion>()};
    const std::lock_guard lock(mutex_);
    if (!is_running_) std::thread([this] { run(); }).detach();
    is_running_ = true;
    added_.notify_one();
    return pending_.emplace_back(std::move(pending)).done;
  }

 private:
  struct Pending {
    std::unique_ptr<cuda::Event> event;
    Done done;
  };

  void run() {
    std::unique_lock lock(mutex_);
    while (added_.wait_for(lock, std::chrono::seconds(1), [&] { return !pending_.empty(); })) {
      Pending next = std::move(pending_.front());
      pending_.pop_front();
      lock.unlock();
      std::unique_ptr<Status> failure;
      try {
        next.event->wait();
      } catch (...) {
        failure.reset(current_failure());
      }
      next.event.reset();
      next.done->finish(std::move(failure));
      lock.lock();
    }
    is_running_ = false;
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<Pending> pending_;
  bool is_running_ = false;
};

}  // namespace

Done when_gpu_is_done() { return cuda::per_gpu<GpuWatcher>().watch(); }

}  // namespace hlod::pjrt
