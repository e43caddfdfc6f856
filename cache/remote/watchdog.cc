#include "cache/remote/watchdog.h"

#include <csignal>

namespace hlod::cache::remote {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr auto kTick = 20ms;
constexpr size_t kMostAbandoned = 128;
constexpr double kLeastBytesPerSecond = 256 << 10;
/// Even an operation that keeps making progress ends after this many times its timeout.
constexpr int kMostTimeouts = 60;

/// OpenSSL writes to sockets without MSG_NOSIGNAL.
void block_broken_pipes() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

void Progress::moved(uint64_t bytes) {
  if (abandoned_) throw RemoteError(RemoteError::timed_out, "nobody waits for the answer");
  bytes_ = bytes;
}

Watchdog::~Watchdog() {
  const auto deadline = Clock::now() + 500ms;
  for (Operation& operation : abandoned_) {
    if (operation.outcome.wait_until(deadline) == std::future_status::ready) {
      operation.thread.join();
    } else {
      operation.thread.detach();
    }
  }
}

void Watchdog::supervise(Clock::duration timeout, const Tick& tick,
                         std::function<void(Progress&)> work) {
  Operation operation = start(std::move(work));
  try {
    await(operation, timeout, tick);
  } catch (...) {
    operation.progress->abandoned_ = true;
    const std::lock_guard lock(mutex_);
    abandoned_.push_back(std::move(operation));
    throw;
  }
  operation.thread.join();
  try {
    operation.outcome.get();
  } catch (const RemoteError&) {
    throw;
  } catch (const std::exception& error) {
    throw RemoteError(RemoteError::transient, "{}", error.what());
  }
}

Watchdog::Operation Watchdog::start(std::function<void(Progress&)> work) {
  {
    const std::lock_guard lock(mutex_);
    abandoned_.remove_if([](Operation& operation) {
      const bool ended = operation.outcome.wait_for(0s) == std::future_status::ready;
      if (ended) operation.thread.join();
      return ended;
    });
    if (abandoned_.size() >= kMostAbandoned) {
      throw RemoteError(RemoteError::timed_out, "{} earlier calls have not returned",
                        abandoned_.size());
    }
  }
  auto progress = std::make_shared<Progress>();
  std::packaged_task<void()> task([progress, work = std::move(work)] {
    block_broken_pipes();
    work(*progress);
  });
  try {
    return {std::move(progress), task.get_future(), std::thread(std::move(task))};
  } catch (const std::system_error& error) {
    throw RemoteError(RemoteError::transient, "cannot start a thread: {}", error.what());
  }
}

void Watchdog::await(const Operation& operation, Clock::duration timeout, const Tick& tick) {
  const auto start = Clock::now();
  auto last_move = start;
  uint64_t bytes = 0;
  while (operation.outcome.wait_for(kTick) != std::future_status::ready) {
    if (tick) tick();
    if (!operation.progress->timed_) continue;

    const auto now = Clock::now();
    if (const uint64_t latest = operation.progress->bytes_; latest != bytes) {
      bytes = latest;
      last_move = now;
      const Seconds earned(static_cast<double>(bytes) / kLeastBytesPerSecond);
      if (now - start > timeout + earned || now - start > kMostTimeouts * timeout) {
        throw RemoteError(RemoteError::timed_out, "a transfer was too slow");
      }
    } else if (now - last_move > timeout) {
      throw RemoteError(RemoteError::timed_out, "no answer for {:g} s", Seconds(timeout).count());
    }
  }
}

}  // namespace hlod::cache::remote
