// Starts, signals and reaps one worker process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "proto/channel.h"
#include "proto/progress_page.h"

namespace hlod::daemon {

enum class Role {
  compiler,  ///< Reads and compiles modules, and is confined.
  runner,    ///< Starts external compilers, and so is not confined.
};

/// The daemon's handle on one hlod-worker. The kernel kills the worker if the thread that created
/// this exits.
class WorkerProcess {
 public:
  /// `program` is the open executable file.
  WorkerProcess(const Descriptor& program, Role role);

  pid_t pid() const { return pid_; }
  /// The channel is for one thread at a time. The other members are thread-safe.
  Channel& channel() { return *channel_; }
  ProgressPage& progress_page() { return *progress_page_; }

  /// Also kills what the worker has started.
  void kill();
  bool has_ended() const;
  /// Waits for the process to end. Call it once.
  void reap();
  /// Waits until `reap` has finished, and returns the wait status.
  int wait_status();

 private:
  std::optional<Channel> channel_;
  std::optional<ProgressPage> progress_page_;
  pid_t pid_ = 0;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<int> wait_status_;
};

}  // namespace hlod::daemon
