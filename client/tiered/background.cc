#include "client/tiered/background.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

namespace hlod::client {
namespace {

constexpr int kMostThreads = 4;

std::atomic<int> threads;
std::atomic<bool> exiting;

void prepare_for_fork_and_exit() {
  ::pthread_atfork(nullptr, nullptr, [] { threads = 0; });
  std::atexit([] {
    exiting = true;
    while (threads > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

/// Blocks all signals while it exists. A new thread inherits the signal mask of the one that starts
/// it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

bool start_thread(std::function<void()> work) try {
  const SignalsBlocked blocked;
  std::thread([work = std::move(work)]() mutable {
    std::exchange(work, {})();  // Destroys the captures before `exit` can go on.
    --threads;
  }).detach();
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace

bool run_in_background(std::function<void()> work) {
  static std::once_flag prepared;
  std::call_once(prepared, prepare_for_fork_and_exit);
  if (++threads <= kMostThreads && !exiting && start_thread(std::move(work))) return true;
  --threads;
  return false;
}

bool is_process_exiting() { return exiting; }

}  // namespace hlod::client
