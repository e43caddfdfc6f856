#pragma once

#include <atomic>
#include <list>

#include "daemon/jobs/job.h"

namespace hlod::daemon {

/// Who waits for which job: what users see of the jobs, and how they cancel them. Safe on any
/// thread.
class WaiterList {
 public:
  /// One request's stay.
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

  /// With a ticket, only the job of the request that has it.
  v1::JobsResponse jobs(const Peer& viewer, const std::string& ticket);

  /// Sends away all who wait for a job. Another user's job, which may follow this one, goes on.
  /// Returns false if `viewer` has no such job.
  bool cancel(const Peer& viewer, uint64_t id);

 private:
  std::mutex mutex_;
  std::list<Waiter*> waiters_;
};

}  // namespace hlod::daemon
