// The list of waiting requests, behind `hloc jobs` and `hloc cancel`.
#pragma once

#include <atomic>
#include <list>

#include "daemon/jobs/job.h"

namespace hlod::daemon {

/// Records which request is waiting for which job. Thread-safe.
class WaiterList {
 public:
  /// Keeps one request on the list while it waits.
  class Waiter {
   public:
    Waiter(WaiterList& list, std::shared_ptr<Job> job, const v1::CompileRequest& request,
           const Peer& client);
    Waiter(const Waiter&) = delete;
    ~Waiter();

    Job& job() const { return *job_; }
    bool is_cancelled() const { return cancelled_; }
    v1::Job report() const;

   private:
    friend WaiterList;

    WaiterList& list_;
    const std::shared_ptr<Job> job_;
    const v1::CompileRequest& request_;
    const Peer client_;
    std::atomic<bool> cancelled_ = false;
    std::list<Waiter*>::iterator place_;
  };

  /// Lists the jobs that `viewer` may see. With a ticket, it lists only the job of the request that
  /// has it.
  v1::JobsResponse jobs(const Peer& viewer, const std::string& ticket);

  /// Ends every request that is waiting for the job. Another user's job for the same key continues.
  /// Returns false if `viewer` has no such job.
  bool cancel(const Peer& viewer, uint64_t id);

 private:
  std::mutex mutex_;
  std::list<Waiter*> waiters_;
};

}  // namespace hlod::daemon
