#pragma once

#include "daemon/jobs/scheduler.h"
#include "daemon/workers/worker_pool.h"
#include "support/files.h"

namespace hlod::daemon {

/// A worker died by itself, or was killed from outside.
struct Crash : Error {
  Crash(const std::string& message, bool was_killed)
      : Error(Fault::environment, message), was_killed(was_killed) {}

  bool was_killed;  ///< By SIGKILL, which is most likely no fault of the module's.
};

/// One job's use of one worker. Unless the worker has had its last word, the end of the session
/// kills it.
class WorkerSession {
 public:
  /// Waits for a turn. A memory limit of zero is none.
  WorkerSession(Scheduler& scheduler, WorkerPool& pool, const Peer& client, Scheduler::Size size,
                int64_t memory_limit, const Caller& caller);
  ~WorkerSession();

  const std::shared_ptr<WorkerProcess>& worker() const { return lease_->worker(); }

  /// Makes a folder for an external compiler, which lasts as long as the session. From here on, the
  /// memory limit covers all that the worker starts.
  const std::string& make_folder();

  // These throw Crash, or an Error at the memory limit. After CallerGaveUp, only `receive` can be
  // resumed.
  void send(Frame::Kind kind, std::string_view head, std::string_view body, const Caller& caller);
  /// Throws the worker's failure, too.
  Frame receive(const Caller& caller);

 private:
  void check(const Caller& caller);
  [[noreturn]] void report_crash();

  const Scheduler::Slot slot_;
  std::optional<WorkerPool::Lease> lease_;
  const int64_t memory_limit_;
  std::optional<TemporaryDirectory> folder_;
  int checks_ = 0;
  bool worker_is_free_ = true;
};

}  // namespace hlod::daemon
