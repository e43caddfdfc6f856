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

  /// Sends `request` with the module and the time left.
  Compiled ask(v1::CompileRequest request);

 private:
  void on_wait();

  const Settings& settings_;
  const CompileOptions& options_;
  std::string_view module_;
  DaemonLocator locator_;
  Retry retry_;
  v1::Job job_;  // The daemon's last report.
  Seconds next_report_;
};

}  // namespace hlod::client
