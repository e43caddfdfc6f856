// A job's use of a worker: its slot, its lease, and the checks on its memory.
#pragma once

#include "daemon/jobs/scheduler.h"
#include "daemon/workers/memory_budget.h"
#include "daemon/workers/worker_pool.h"
#include "support/files.h"

namespace hlod::daemon {

/// Thrown when a worker crashes, or is killed by another process.
struct Crash : Error {
  Crash(const std::string& message, bool was_killed)
      : Error(Fault::environment, message), was_killed(was_killed) {}

  bool was_killed;  ///< It got SIGKILL, which is most likely not the module's fault.
};

/// One job's use of one worker. If the worker is still in the middle of the job when the session
/// ends, it is killed.
class WorkerSession {
 public:
  /// Waits for a slot and a worker.
  WorkerSession(Scheduler& scheduler, WorkerPool& pool, const Peer& client, Scheduler::Size size,
                MemoryBudget& memory, const Caller& caller);
  ~WorkerSession();

  const std::shared_ptr<WorkerProcess>& worker() const { return lease_->worker(); }

  /// Creates a folder for an external compiler, which lasts as long as the session. From then on,
  /// the memory limit also covers the worker's child processes.
  const std::string& make_folder();

  // These throw Crash, or an Error if the worker exceeds its memory limit, or
  // protocol::Busy if earlier jobs have left it too little. After CallerGaveUp,
  // `receive` can be called again, but `send` cannot.
  void send(Frame::Kind kind, std::string_view head, std::string_view body, const Caller& caller);
  /// Also throws the failure in a Frame::failed.
  Frame receive(const Caller& caller);

 private:
  void check(const Caller& caller);
  [[noreturn]] void report_crash();

  const Scheduler::Slot slot_;
  MemoryBudget::Share memory_;
  std::optional<WorkerPool::Lease> lease_;
  std::optional<TemporaryDirectory> folder_;
  int checks_ = 0;
  bool worker_is_free_ = true;
};

}  // namespace hlod::daemon
