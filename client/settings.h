// The settings of a client, which most often come from the environment.
#pragma once

#include <functional>
#include <string>

namespace hlod::client {

/// How to retry after a transient failure, such as a daemon that has died or is stopping.
struct RetryPolicy {
  /// The number of tries, including the first. A full queue does not use up a try, unless this is
  /// 1, which rules out all retries.
  int tries = 16;
  double first_pause_seconds = 0.002;  ///< Each pause doubles, less a random part up to half.
  double longest_pause_seconds = 1;
};

/// Which daemon to use, how to start it, and what holds for every call. An empty field takes its
/// default.
struct Settings {
  /// The daemon's endpoint, such as "@name". The default is a service that accepts this user, or
  /// else a daemon that is private to this user and build.
  std::string endpoint;
  std::string cache_dir;     ///< For a daemon that this client starts. If set, no service is used.
  std::string remote_cache;  ///< Likewise.
  /// The folder of `hlod`, for a library that ships with it. The search goes on beside the running
  /// program, and then on PATH.
  std::string program_dir;

  std::string system_endpoint;  ///< The default is "@hlod".
  std::string user_endpoint;    ///< The default is "@hlod-user-UID".
  std::string service_user;     ///< The account that is trusted besides ours and root: "hlod".

  RetryPolicy retry;
  double deadline_seconds = 0;  ///< For a compile whose options set none.
  bool strict = false;          ///< A miss is an error, and nothing is compiled.
  bool verify = false;          ///< Every compile is verified, whatever its options say.

  /// Warn when one cause has led to this many recompiles in this process. Zero for never.
  int recompiles_to_warn = 3;
  /// Called on the compiling thread. By default, warnings go to standard error.
  std::function<void(const std::string&)> on_warning;

  /// Reads the variables that docs/cli.md lists. A bad value is a usage error.
  static Settings from_environment();
};

}  // namespace hlod::client
