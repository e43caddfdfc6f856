#include "daemon/transport/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <thread>

#include "daemon/log.h"
#include "support/blocking.h"
#include "support/error.h"

namespace hlod::daemon {
namespace {

/// Each serves tens of thousands of hits a second. With several, a lone miss starts no thread.
constexpr int kUsualThreads = 4;

}  // namespace

EventLoop::EventLoop() : epoll_(::epoll_create1(EPOLL_CLOEXEC)), stop_(::eventfd(0, EFD_CLOEXEC)) {
  epoll_event event{.events = EPOLLIN};  // It has no handler, and stays readable for all to see.
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_.get(), &event) != 0) {
    fail(Fault::environment, "cannot make an event loop: {}", describe_errno());
  }
  for (int i = 0; i < kUsualThreads; ++i) add_thread();
  if (is_stalled()) fail(Fault::environment, "cannot start a thread");
}

EventLoop::~EventLoop() {
  ::eventfd_write(stop_.get(), 1);
  std::unique_lock lock(mutex_);
  thread_ended_.wait(lock, [&] { return threads_ == 0; });
}

void EventLoop::watch(int descriptor, Handler& handler) {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.ptr = &handler}};
  const int epoll = epoll_.get();
  const std::lock_guard lock(handover_);
  if (::epoll_ctl(epoll, EPOLL_CTL_MOD, descriptor, &event) != 0 &&
      ::epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) != 0) {
    fail(Fault::environment, "cannot watch a socket: {}", describe_errno());
  }
}

void EventLoop::forget(int descriptor) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

void EventLoop::add_thread() try {
  const std::lock_guard lock(mutex_);
  std::thread([this] { run_thread(); }).detach();
  ++threads_;
  ++available_;
} catch (const std::system_error& error) {
  log(Severity::warning, "connections must wait, for want of a thread: {}", error.what());
}

void EventLoop::run_thread() {
  for (;;) {
    // One event at a time, so that none waits behind a handler that blocks.
    epoll_event event{};
    if (::epoll_wait(epoll_.get(), &event, 1, -1) != 1) continue;
    if (!event.data.ptr) break;
    std::ignore = std::unique_lock(handover_);
    const BlockingWatch watch([this] {
      if (--available_ <= 0) add_thread();
    });
    try {
      // It is copied, since another thread may destroy it as soon as it has been watched again.
      Handler (*static_cast<Handler*>(event.data.ptr))();
    } catch (const std::exception& error) {
      log(Severity::error, "cannot serve a connection: {}", error.what());
    }
    if (watch.has_blocked() && !rejoin()) break;
  }
  const std::lock_guard lock(mutex_);
  --threads_;
  thread_ended_.notify_all();
}

/// Returns false if the loop has enough threads without this one.
bool EventLoop::rejoin() {
  for (int count = available_; count < kUsualThreads;) {
    if (available_.compare_exchange_weak(count, count + 1)) return true;
  }
  return false;
}

}  // namespace hlod::daemon
