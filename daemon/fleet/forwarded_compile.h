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

/// One miss on its way through the pool. If a member is lost, the balancer hands the next try to
/// another. Like a job it has no thread, and its end withdraws the request.
class ForwardedCompile {
 public:
  /// The pool is asked for the key and the target in `identity`, and so compiles for this machine.
  /// All arguments must outlive the errand.
  ForwardedCompile(FleetLink& link, const JobSpec& spec, const worker::Identity& identity);
  ~ForwardedCompile();

  /// Gives nothing if the module has to be compiled here after all. After CallerGaveUp, another
  /// caller may carry on.
  std::optional<Answer> await(const Caller& caller);

  /// Of the compile, as the member last told it. Safe on any thread.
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
  std::unique_ptr<Call> call_;
  int failures_ = 0;
  Clock::time_point next_try_;
  std::atomic<double> fraction_ = 0;
};

}  // namespace hlod::daemon
