// Keeps worker processes running, and lends them to jobs.
#pragma once

#include <filesystem>
#include <memory>
#include <thread>
#include <vector>

#include "daemon/jobs/caller.h"
#include "daemon/workers/process.h"

namespace hlod::daemon {

/// A pool of started workers. Each has a supervisor thread, which replaces it when it dies. If more
/// are needed at once than the pool's size, the pool starts spare ones, which exit after being idle
/// for a while. Thread-safe.
class WorkerPool {
 public:
  /// Exclusive use of one worker. If the lease ends without `release`, the worker is assumed to be
  /// in the middle of a job, and is killed.
  class Lease {
   public:
    Lease(WorkerPool& pool, std::shared_ptr<WorkerProcess> worker)
        : pool_(pool), worker_(std::move(worker)) {}
    Lease(Lease&&) = default;
    ~Lease();

    WorkerProcess* operator->() const { return worker_.get(); }
    const std::shared_ptr<WorkerProcess>& worker() const { return worker_; }
    void release();

   private:
    WorkerPool& pool_;
    std::shared_ptr<WorkerProcess> worker_;
  };

  /// The facts about the workers' compiler that, with a request, determine the executable.
  struct Compiler {
    std::string identity;
    std::string host_target;
  };

  struct WorkerState {
    pid_t pid;
    bool ready;
    bool busy;
  };

  /// For Role::compiler, this waits until the first worker is ready. `program` is opened once, so
  /// all workers are of the same build even if the file is replaced.
  WorkerPool(const std::filesystem::path& program, int size, Role role = Role::compiler);
  ~WorkerPool();

  const Compiler& compiler() const { return *compiler_; }
  std::vector<WorkerState> workers();
  /// Returns false if there is no worker, and starting one keeps failing.
  bool is_working();

  /// Waits only for a worker to start, never for a job to end. The Scheduler limits how many jobs
  /// ask at once.
  Lease acquire(const Caller& caller);

 private:
  struct Member {
    std::shared_ptr<WorkerProcess> process;
    bool spare = false;
    bool ready = false;
    std::chrono::steady_clock::time_point idle_since;
  };

  void add_supervisor();
  void supervise(int number);
  void run_worker(bool spare);
  void retire_when_idle(const std::shared_ptr<WorkerProcess>& worker);
  void make_idle(Member& member);
  bool cannot_start_workers() const;
  void close();

  const Descriptor program_;
  const int size_;
  const Role role_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable supervisors_wanted_;
  std::optional<Compiler> compiler_;
  std::vector<Member> members_;
  std::vector<std::shared_ptr<WorkerProcess>> idle_;  // The last was used most recently.
  int failed_starts_ = 0;                             // Consecutive failures.
  int demand_ = 0;                                    // Leases held or being waited for.
  std::string start_failure_;
  bool closing_ = false;
  std::vector<std::thread> supervisors_;
};

}  // namespace hlod::daemon
