// The methods of service.proto, independent of any transport.
#pragma once

#include <atomic>
#include <functional>

#include "daemon/config/config.h"
#include "daemon/jobs/claims.h"
#include "daemon/jobs/waiters.h"

namespace hlod::daemon {

/// What a transport knows about one call. Its functions are called on the thread that makes the
/// call.
struct CallContext {
  Peer peer;
  std::function<bool()> has_left;
  std::function<void(const v1::Job&)> on_progress;  ///< May be empty.
  /// Asks for the module that the request's `module_digest` stands for. It may be empty.
  std::function<std::string()> fetch_module;
};

/// Owns the cache, the workers and the queue, and answers calls, which may come from any thread. A
/// compile calls about_to_block unless it is a hit.
class Service {
 public:
  /// `request_stop` is how the Stop method reaches the main thread.
  Service(const Config& config, std::function<void()> request_stop);

  /// Takes the module out of `request`, so that it is held once and freed early.
  Answer compile(v1::CompileRequest&& request, const CallContext& context);
  v1::JobsResponse jobs(const v1::JobsRequest& request, const Peer& peer);
  v1::CancelResponse cancel(const v1::CancelRequest& request, const Peer& peer);
  v1::EntriesResponse entries(const v1::EntriesRequest& request, const Peer& peer);
  v1::StatusResponse status(const v1::StatusRequest& request, const Peer& peer);
  v1::StopResponse stop(const v1::StopRequest& request, const Peer& peer);

  Counters& counters() { return counters_; }
  void release_unused_memory() { cache_.release_unused(); }
  bool can_compile() { return workers_.is_working(); }

  /// Returns how long it has been since any compile request was in progress.
  std::chrono::duration<double> idle_time() const;

  /// Ends every compile, present and future, with protocol::Unavailable.
  void interrupt() { interrupted_ = true; }

 private:
  using Clock = std::chrono::steady_clock;
  class Activity;

  /// An answer, or a job that will give one, or neither.
  struct Found {
    Answer answer{Answer::absent};
    std::shared_ptr<Job> job;

    explicit operator bool() const { return answer.artifact || job; }
  };

  Answer find_alias(const v1::CompileRequest& request, const ResolvedOptions& resolved);
  Answer find_with_signature(const std::string& digest);
  Found find_request(const std::string& digest, const v1::CompileRequest& request);
  Found find_claim(const v1::CompileRequest& request, const ResolvedOptions& resolved,
                   const CallContext& context);
  Found find_or_start(std::string module, const v1::CompileRequest& request,
                      const ResolvedOptions& resolved);
  Answer find_or_compile(v1::CompileRequest& request, const ResolvedOptions& resolved,
                         const CallContext& context);
  /// Replaces the request's stored key with what that entry was compiled from.
  void fill_from_entry(v1::CompileRequest& request, const Peer& peer);
  void check_caller(const CallContext& context) const;
  Answer await(std::shared_ptr<Job> job, const v1::CompileRequest& request,
               const CallContext& context);

  const Config config_;
  const std::function<void()> request_stop_;
  const Clock::time_point started_ = Clock::now();
  std::atomic<Clock::time_point> last_active_ = started_;
  std::atomic<int> active_ = 0;
  std::atomic<bool> interrupted_ = false;

  Counters counters_;
  cache::Cache cache_;
  NearestEntries nearest_entries_{cache_};
  Claims claims_;
  const std::unique_ptr<cache::Remote> remote_;
  Targets targets_;
  Scheduler scheduler_;
  MemoryBudget memory_{config_.worker_memory_bytes, config_.total_worker_memory_bytes};
  WorkerPool workers_;
  WorkerPool runners_;
  const std::unique_ptr<FleetLink> fleet_link_;
  JobTable job_table_;
  WaiterList waiters_;
  const JobContext job_context_{config_,       counters_,         cache_,     nearest_entries_,
                                remote_.get(), fleet_link_.get(), scheduler_, memory_,
                                workers_,      runners_,          targets_,   job_table_};
};

}  // namespace hlod::daemon
