#include "cache/remote/watchdog.h"

#include <csignal>

namespace hlod::cache::remote {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr auto kTick = 20ms;
constexpr size_t kMostAbandoned = 128;
constexpr double kLeastBytesPerSecond = 256 << 10;
/// However well it moves, an errand ends after this many times its patience.
constexpr int kMostPatiences = 60;

/// OpenSSL writes to sockets without MSG_NOSIGNAL.
void block_broken_pipes() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

void Progress::moved(uint64_t bytes) {
  if (abandoned_) throw Trouble(Trouble::stall, "nobody waits for the answer");
  bytes_ = bytes;
}

Errands::~Errands() {
  const auto deadline = Clock::now() + 500ms;
  for (Errand& errand : abandoned_) {
    if (errand.outcome.wait_until(deadline) == std::future_status::ready) {
      errand.thread.join();
    } else {
      errand.thread.detach();
    }
  }
}

void Errands::supervise(Clock::duration patience, const Tick& tick,
                        std::function<void(Progress&)> work) {
  Errand errand = start(std::move(work));
  try {
    await(errand, patience, tick);
  } catch (...) {
    errand.progress->abandoned_ = true;
    const std::lock_guard lock(mutex_);
    abandoned_.push_back(std::move(errand));
    throw;
  }
  errand.thread.join();
  try {
    errand.outcome.get();
  } catch (const Trouble&) {
    throw;
  } catch (const std::exception& error) {
    throw Trouble(Trouble::outage, "{}", error.what());
  }
}

Errands::Errand Errands::start(std::function<void(Progress&)> work) {
  {
    const std::lock_guard lock(mutex_);
    abandoned_.remove_if([](Errand& errand) {
      const bool ended = errand.outcome.wait_for(0s) == std::future_status::ready;
      if (ended) errand.thread.join();
      return ended;
    });
    if (abandoned_.size() >= kMostAbandoned) {
      throw Trouble(Trouble::stall, "{} earlier calls have not returned", abandoned_.size());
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
    throw Trouble(Trouble::outage, "cannot start a thread: {}", error.what());
  }
}

void Errands::await(const Errand& errand, Clock::duration patience, const Tick& tick) {
  const auto start = Clock::now();
  auto last_move = start;
  uint64_t bytes = 0;
  while (errand.outcome.wait_for(kTick) != std::future_status::ready) {
    if (tick) tick();
    if (!errand.progress->timed_) continue;

    const auto now = Clock::now();
    if (const uint64_t latest = errand.progress->bytes_; latest != bytes) {
      bytes = latest;
      last_move = now;
      const Seconds earned(static_cast<double>(bytes) / kLeastBytesPerSecond);
      if (now - start > patience + earned || now - start > kMostPatiences * patience) {
        throw Trouble(Trouble::stall, "a transfer was too slow");
      }
    } else if (now - last_move > patience) {
      throw Trouble(Trouble::stall, "no answer for {:g} s", Seconds(patience).count());
    }
  }
}

}  // namespace hlod::cache::remote
