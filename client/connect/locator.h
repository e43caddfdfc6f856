#pragma once

#include <functional>
#include <vector>

#include "client/connect/retry.h"
#include "client/settings.h"
#include "proto/endpoint.h"

namespace hlod::client {

/// The endpoint that the settings name, or else the private one.
Endpoint own_endpoint(const Settings& settings);

/// Finds the daemon for one call. That is the one at the settings' endpoint, if they name one.
/// Otherwise it is the first that will serve this user of: the system's service, the user's
/// service, and the private daemon, which takes a spare name if a stranger holds its own.
class DaemonLocator {
 public:
  /// Makes the call, or returns false if nobody listens. It may throw ForeignEndpoint.
  using Ask = std::function<bool(const Endpoint&)>;

  explicit DaemonLocator(const Settings& settings) : settings_(settings) {}

  /// Returns false if no daemon runs.
  bool ask_running(const Ask& ask);

  /// Starts a daemon if none runs, though never on a service's name. Throws protocol::Unavailable
  /// if none answers even so.
  void ask_or_start(const Ask& ask, Retry& retry);

 private:
  bool ask_services(const Ask& ask) const;
  bool ask_private(const Ask& ask);

  const Settings& settings_;
  std::vector<Endpoint> vacant_;  ///< The names at which nobody listened, the best first.
  size_t failed_starts_ = 0;
};

}  // namespace hlod::client
