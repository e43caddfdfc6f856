// Times the steps of a run, for a trace (runtime/exec/trace.h) or for HLOD_PROFILE's summary.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/exec/trace.h"

namespace hlod {

/// The time of each kernel of a program, summed over its runs and threads. The destructor prints
/// the costliest kernels to standard error.
class KernelTimes {
 public:
  /// Returns null unless HLOD_PROFILE is 1.
  static std::unique_ptr<KernelTimes> if_asked(size_t kernels);

  explicit KernelTimes(size_t kernels) : nanoseconds_(kernels) {}
  ~KernelTimes();

  void add(size_t kernel, int64_t nanoseconds) { nanoseconds_[kernel] += nanoseconds; }

 private:
  std::vector<std::atomic<int64_t>> nanoseconds_;
};

/// Where the times of one replica's run go. A run that nobody watches has none.
class Profile {
 public:
  /// A loop's later trips go untraced once its run has had this many steps, so that one long loop
  /// leaves room in the trace for what follows it.
  static constexpr uint64_t kStepsWithEveryTrip = 50'000;

  /// One of `trace` and `totals` may be null.
  Profile(std::shared_ptr<Trace> trace, KernelTimes* totals, uint64_t program, int replica);

  /// On the clock of a trace.
  static int64_t now();

  // Only the run's own thread calls these three.

  void begin_step() { ++step_; }
  bool traces_trips() const { return trace_ && step_ < kStepsWithEveryTrip; }
  /// Ends a run, a loop or a branch.
  void end(Trace::Event::Kind kind, uint32_t source, int64_t start, int64_t untraced_trips = 0);

  /// Returns the profile for a trip that is not traced, or null if it needs none.
  Profile* without_trace();

 private:
  friend class Stopwatch;

  std::shared_ptr<Trace> trace_;
  KernelTimes* totals_;
  Trace::Event common_;  ///< What all its events share.
  uint64_t step_ = 0;
  std::unique_ptr<Profile> untraced_;
};

/// Times one thread's share of the step that has begun. Without a profile it does nothing.
///
/// The stages of a pipeline take turns every microsecond or so. Each gets one event, which is as
/// long as all its turns together.
class Stopwatch {
 public:
  explicit Stopwatch(const Profile* profile)
      : profile_(profile), start_(profile ? Profile::now() : 0), last_(start_) {}

  /// Charges the time since the last lap to a stage. Stages first come in order, from 0.
  void lap(size_t stage, uint32_t source, uint32_t kernel) {
    if (profile_) [[unlikely]]
      charge(stage, source, kernel);
  }
  void stop() {
    if (profile_) [[unlikely]]
      report();
  }

 private:
  void charge(size_t stage, uint32_t source, uint32_t kernel);
  void report();

  const Profile* profile_;
  int64_t start_, last_;
  std::vector<Trace::Event> stages_;
};

}  // namespace hlod
