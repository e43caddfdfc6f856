// A host's side of a fleet: sending one miss to a member.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "daemon/fleet/link.h"
#include "daemon/jobs/answer.h"
#include "daemon/jobs/caller.h"
#include "daemon/jobs/job_spec.h"
#include "proto/worker.pb.h"

namespace hlod::daemon {

/// One compile that has been forwarded to the fleet. If a member fails, the request is sent again,
/// and the balancer picks another. Like a Job, it has no thread of its own. Destroying it cancels
/// the request.
class ForwardedCompile {
 public:
  /// The request carries the key and the resolved target from `identity`, so that the member
  /// compiles for this machine. All arguments must outlive this object.
  ForwardedCompile(FleetLink& link, const JobSpec& spec, const worker::Identity& identity);
  ~ForwardedCompile();

  /// Returns nothing if the module must be compiled locally after all. If this throws CallerGaveUp,
  /// another caller may call it again to carry on.
  std::optional<Answer> await(const Caller& caller);

  /// The fraction of the compile that the member last reported as done. Thread-safe.
  double fraction() const { return fraction_; }

 private:
  using Clock = std::chrono::steady_clock;
  class Call;

  v1::CompileRequest request() const;
  std::optional<Answer> accept(v1::CompileResponse response);
  std::nullopt_t give_up(std::string_view reason);

  FleetLink& link_;
  const JobSpec& spec_;
  const worker::Identity& identity_;
  bool sends_module_;  // A large one is sent only once a member has not known its digest.
  const std::string module_digest_;
  std::unique_ptr<Call> call_;
  int failures_ = 0;
  Clock::time_point next_try_;
  std::atomic<double> fraction_ = 0;
};

}  // namespace hlod::daemon
