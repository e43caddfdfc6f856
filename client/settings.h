#pragma once

#include <functional>
#include <string>

namespace hlod::client {

/// For failures that can pass: a daemon that is lost or stopping.
struct RetryPolicy {
  /// Including the first. A full queue uses up none, unless this is 1, which rules out all retries.
  int tries = 16;
  double first_pause_seconds = 0.002;  ///< Each is twice the last, less a random part up to half.
  double longest_pause_seconds = 1;
};

/// Which daemon to use, how to start it, and what holds for every call. An empty field takes its
/// default.
struct Settings {
  /// "@name". By default, a service that will serve this user, or else a daemon that is private to
  /// this user and build.
  std::string endpoint;
  std::string cache_dir;     ///< For a daemon that this client starts. It rules out the services.
  std::string remote_cache;  ///< Likewise.
  /// Where `hlod` is, for a library that ships with it. Looked in first; then beside the running
  /// program, then along PATH.
  std::string program_dir;

  std::string system_endpoint;  ///< "@hlod".
  std::string user_endpoint;    ///< "@hlod-user-UID".
  std::string service_user;     ///< "hlod": the one account that is trusted besides ours and root.

  RetryPolicy retry;
  double deadline_seconds = 0;  ///< For a compile whose options set none.
  bool strict = false;          ///< A miss fails where it would compile.
  bool verify = false;          ///< Every compile is verified, whatever its options say.

  /// Warn when one cause has led to this many recompiles in this process. Zero for never.
  int recompiles_to_warn = 3;
  /// Called on the compiling thread. By default, warnings go to standard error.
  std::function<void(const std::string&)> on_warning;

  /// Reads the variables of docs/cli.md. A value that makes no sense is a usage error.
  static Settings from_environment();
};

}  // namespace hlod::client
