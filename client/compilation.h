#pragma once

#include "client/client.h"
#include "client/connect/locator.h"
#include "client/connect/retry.h"

namespace hlod::client {

/// The options' deadline, or else the settings'.
Seconds deadline_of(const CompileOptions& options, const Settings& settings);

/// One call of Client::compile: its requests, their retries, and what the caller hears meanwhile.
class Compilation {
 public:
  Compilation(const Settings& settings, const CompileOptions& options, std::string_view module);
  Compilation(Compilation&&) = delete;  // `retry_` calls back.

  /// Adds the module, the time left and, for a listener, a ticket.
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
  std::optional<Endpoint> asked_;  ///< The last, if there is a listener.
  Seconds next_report_;
};

}  // namespace hlod::client
