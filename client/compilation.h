// The state of one call to Client::compile.
#pragma once

#include "client/client.h"
#include "client/connect/locator.h"
#include "client/connect/retry.h"

namespace hlod::client {

/// Returns the deadline in `options`, or else the one in `settings`.
Seconds deadline_of(const CompileOptions& options, const Settings& settings);

/// Sends the requests of one compile, retries them, and reports progress to the caller.
class Compilation {
 public:
  Compilation(const Settings& settings, const CompileOptions& options, std::string_view module);
  Compilation(Compilation&&) = delete;  // `retry_` holds a pointer to this.

  /// Sends `request` with the module and the time left. If the caller wants progress, it adds a
  /// ticket by which to find the job.
  v1::CompileResponse ask(v1::CompileRequest request);

 private:
  void on_wait();
  v1::Job current_job() const;

  const Settings& settings_;
  const CompileOptions& options_;
  std::string_view module_;
  DaemonLocator locator_;
  Retry retry_;
  std::string ticket_;
  /// The daemon that was asked last, if the caller wants progress.
  std::optional<Endpoint> asked_;
  Seconds next_report_;
};

}  // namespace hlod::client
