// A job takes a request that missed the cache through to its answer. See docs/jobs.md.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "cache/cache.h"
#include "cache/remote/remote.h"
#include "daemon/counters.h"
#include "daemon/fleet/forwarded_compile.h"
#include "daemon/jobs/answer.h"
#include "daemon/jobs/job_spec.h"
#include "daemon/jobs/nearest_entries.h"
#include "daemon/workers/session.h"
#include "proto/worker.pb.h"

namespace hlod::daemon {

class Job;

/// The jobs in progress. Each is listed under its request's digest and, once that is known, its
/// key.
class JobTable {
 public:
  std::shared_ptr<Job> find(const std::string& name);
  /// Returns the job that holds `name`, which becomes `job` if none does.
  std::shared_ptr<Job> claim(const std::string& name, const std::shared_ptr<Job>& job);
  /// Forgets `name` if its job has ended.
  void erase_if_ended(const std::string& name);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Job>> jobs_;
};

/// The parts of the daemon that jobs use.
struct JobContext {
  const Config& config;
  Counters& counters;
  cache::Cache& cache;
  NearestEntries& nearest_entries;
  cache::Remote* remote;  ///< May be null.
  FleetLink* fleet;       ///< Null unless this daemon forwards its misses.
  Scheduler& scheduler;
  MemoryBudget& memory;
  WorkerPool& workers;
  WorkerPool& runners;
  Targets& targets;
  JobTable& job_table;
};

/// The work for one request, shared by all callers who send the same one. If an earlier job turns
/// out to have the same key, that job becomes this one's leader, and this one waits for its result.
///
/// A job has no thread. One caller, the driver, does the work while the rest wait, and if the
/// driver gives up, another takes over. When the last caller has gone, the job is destroyed, which
/// kills its worker if that is busy.
class Job : public std::enable_shared_from_this<Job> {
 public:
  /// Returns the job in progress for a request's digest, or null.
  static std::shared_ptr<Job> find(const JobContext& context, const std::string& digest,
                                   bool may_compile);
  /// Returns the job in progress for the spec's digest, which is a new one if there was none.
  static std::shared_ptr<Job> share(const JobContext& context, JobSpec spec);

  Job(const JobContext& context, JobSpec spec);
  ~Job();

  uint64_t id() const { return id_; }

  /// The source is `miss` or `remote` for the first caller to get that, and `joined` for the rest.
  Answer await(const Caller& caller);

  /// Describes the job, apart from its callers. Thread-safe.
  v1::Job report() const;

 private:
  /// What `report` shows.
  struct Stage {
    bool downloading = false;
    std::string key;
    std::shared_ptr<WorkerProcess> worker;
    std::shared_ptr<Job> leader;  ///< The job that was first with the same key.
    std::shared_ptr<ForwardedCompile> forwarded;
  };

  Answer drive(const Caller& caller);
  std::optional<Answer> start(const Caller& caller);
  std::optional<Answer> start_external(const Caller& caller);
  std::optional<Answer> look_up(const Caller& caller);
  std::optional<Answer> follow_leader(const Caller& caller);
  Frame await_worker(const Caller& caller);
  void reply_to_worker(Frame::Kind kind, std::string_view head, const Caller& caller);
  bool decide_to_forward();
  std::nullopt_t forward();
  std::optional<Answer> await_fleet(const Caller& caller);
  Answer collect(const Caller& caller);
  cache::Shortcut shortcut() const;
  void remember();
  void handle_crash(const Crash& crash);

  void take_worker(const Caller& caller);
  void release_worker();
  void set_identity(const std::string& serialized);
  void enter(Stage stage);

  const JobContext context_;
  JobSpec spec_;  // Constant, except that the driver frees the module once it is compiled.
  const uint64_t id_;
  const std::chrono::steady_clock::time_point created_ = std::chrono::steady_clock::now();

  // Only the driver uses these.
  std::optional<WorkerSession> session_;
  std::optional<Assembly> assembly_;
  worker::Identity identity_;  // report() reads its name and level, so those change under the lock.
  bool compiling_ = false;
  bool may_follow_ = true;
  bool remote_has_missed_ = false;
  bool may_forward_ = true;
  v1::CompileResponse details_;  // For a forwarded miss, the local worker's explanation.
  int crashes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable undriven_;
  bool driven_ = false;
  Stage stage_;  // The driver reads it without the lock.
  std::optional<Answer> answer_;
  std::optional<v1::Failure> failure_;
};

}  // namespace hlod::daemon
