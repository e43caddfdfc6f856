// A trace is a record of which thread ran which kernel when, in all the runs of a process.
// runtime/exec/profile.h measures what goes into it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace hlod {

/// Any thread may use it. A process has one trace at most that has not stopped, and a forked child
/// starts with none.
class Trace {
 public:
  /// Any more are only counted. Viewers show no more than a million, a framework's own included.
  static constexpr int64_t kMostEvents = 500'000;

  struct Event {
    enum class Kind : uint8_t { run, loop, branch, kernel };

    Kind kind = Kind::kernel;
    int replica = 0;
    uint64_t program = 0;  ///< See Executable::id().
    uint32_t run = 0;      ///< Each replica's run has a number of its own.
    uint32_t source = 0;   ///< As in executable.proto.
    uint32_t kernel = 0;
    int64_t untraced_trips = 0;       ///< The trips of a loop whose steps have no events.
    int64_t start = 0, duration = 0;  ///< In nanoseconds, and since 1970.
  };

  /// The events of one thread, and of later ones with its name that took its place once it ended.
  struct Thread {
    std::string name;
    int id = 0;
    std::vector<Event> events;
  };

  /// Refuses to start while another trace is under way.
  static std::shared_ptr<Trace> start();
  /// Returns null if no trace is under way, which takes one load to find out.
  static std::shared_ptr<Trace> current() {
    return is_on_.load(std::memory_order_relaxed) ? find_current() : nullptr;
  }

  /// Ends the trace, and hands over its events. Runs that are still going add no more.
  std::vector<Thread> stop();

  bool is_full() const { return events_ >= kMostEvents; }
  int64_t dropped_events() const { return std::max<int64_t>(events_ - kMostEvents, 0); }
  uint32_t new_run() { return ++runs_; }

  /// Adds events that follow one another on the calling thread. A thread may take several shares of
  /// one step. If its last events have the same `step` of the same run, those grow instead.
  void add(std::span<const Event> events, uint64_t step);

 private:
  struct Log;

  static std::shared_ptr<Trace> find_current();
  Log& own_log();

  static inline std::atomic<bool> is_on_;
  static inline std::atomic<uint64_t> last_id_;

  const uint64_t id_ = ++last_id_;
  std::atomic<int64_t> events_ = 0;
  std::atomic<uint32_t> runs_ = 0;
  std::atomic<bool> has_stopped_ = false;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Log>> logs_;
};

}  // namespace hlod
