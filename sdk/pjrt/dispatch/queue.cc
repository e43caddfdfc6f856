#include "sdk/pjrt/dispatch/queue.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/memory_limit.h"

namespace hlod::pjrt {
namespace {

constexpr size_t kMostRuns = 32;
/// However large their arguments are, one run may wait while another is under way.
constexpr size_t kFewestRuns = 2;
/// A thread's queued runs may hold one part in so many of the memory.
constexpr int64_t kPartsOfMemory = 16;
/// A thread that finds its queue full waits this long for it to empty. So it seldom wakes up to
/// take a processor from the runs, and a stream of short runs gets back to running inline.
constexpr std::chrono::milliseconds kPatienceToEmpty{20};

struct OwnRun {
  Done done;
  int device;
  int64_t held_bytes;
};

/// Returns the calling thread's unfinished runs, oldest first.
std::vector<OwnRun>& own_runs() {
  thread_local std::vector<OwnRun> runs;
  std::erase_if(runs, [](const OwnRun& run) { return run.done->is_ready(); });
  return runs;
}

bool is_full(const std::vector<OwnRun>& runs) {
  if (runs.size() < kFewestRuns) return false;
  static const int64_t most_bytes = memory_limit() / kPartsOfMemory;
  int64_t bytes = 0;
  for (const OwnRun& run : runs) bytes += run.held_bytes;
  return runs.size() >= kMostRuns || bytes >= most_bytes;
}

}  // namespace

Done Queue::last_ordered() {
  // A handler that calls back into the plugin may be part of that very run.
  if (is_runner()) return nullptr;
  const std::lock_guard lock(mutex_);
  return last_ordered_;
}

void Queue::add(Task run, int device, bool is_ordered, int64_t held_bytes) {
  std::vector<OwnRun>& own = own_runs();
  const auto newest_first = std::views::reverse(own);
  const auto last = std::ranges::find(newest_first, device, &OwnRun::device);
  if (last != newest_first.end()) run.after.push_back(last->done);
  own.push_back({run.done, device, held_bytes});
  if (is_ordered && !is_runner()) {
    const std::lock_guard lock(mutex_);
    if (Done before = std::exchange(last_ordered_, run.done))
      run.after.push_back(std::move(before));
  }
  start(std::move(run));
}

bool has_own_runs() { return !own_runs().empty(); }

void await_own_runs() {
  for (const OwnRun& run : own_runs()) run.done->wait();
}

void await_room() {
  const std::vector<OwnRun>& runs = own_runs();
  if (!is_full(runs)) return;
  runs.back().done->wait_for(kPatienceToEmpty);
  while (is_full(own_runs())) runs.front().done->wait();
}

}  // namespace hlod::pjrt
