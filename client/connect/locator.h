// Chooses which daemon a client talks to. See "Which daemon" in docs/cli.md.
#pragma once

#include <functional>
#include <vector>

#include "client/connect/retry.h"
#include "client/settings.h"
#include "proto/endpoint.h"

namespace hlod::client {

/// Returns the endpoint that the settings name, or else that of the private daemon.
Endpoint own_endpoint(const Settings& settings);

/// Finds the daemon for one call. If the settings name an endpoint, it uses that. Otherwise it
/// tries the system service, the user's service and the private daemon, in that order. If another
/// user holds the private daemon's name, it uses a spare name.
class DaemonLocator {
 public:
  /// Makes the call, or returns false if nobody listens. It may throw ForeignEndpoint.
  using Ask = std::function<bool(const Endpoint&)>;

  explicit DaemonLocator(const Settings& settings) : settings_(settings) {}

  /// Returns false if no daemon runs.
  bool ask_running(const Ask& ask);

  /// Starts a daemon if none is running, though never under a service's name. Throws
  /// protocol::Unavailable if there is still no answer.
  void ask_or_start(const Ask& ask, Retry& retry);

 private:
  bool ask_services(const Ask& ask) const;
  bool ask_private(const Ask& ask);

  const Settings& settings_;
  std::vector<Endpoint> vacant_;  ///< The names at which nobody listened, the best first.
  size_t failed_starts_ = 0;
};

}  // namespace hlod::client
