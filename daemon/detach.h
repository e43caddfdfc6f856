// Moves a daemon that a client started into the background, and manages its log file.
#pragma once

#include <filesystem>
#include <string_view>

#include "support/descriptor.h"

namespace hlod::daemon {

/// Forks, so that the daemon is not a child of the client that started it. The client waits for the
/// parent process, which exits once the daemon reports that it is ready or has failed.
class Daemonizer {
 public:
  /// Forks, and returns only in the child. Call it before any thread starts.
  Daemonizer();

  /// Makes the parent exit, with status 0 or else after printing `failure`. Only the first call
  /// counts.
  void report(std::string_view failure = {});

 private:
  Descriptor to_parent_;
};

/// Sends standard error to hlod.log in `cache_dir`, or nowhere if that cannot be written.
void redirect_log_into(const std::filesystem::path& cache_dir);

/// If the redirected log is over 4 MiB, renames it to hlod.log.old and starts a new one.
void rotate_log_if_large(const std::filesystem::path& cache_dir);

}  // namespace hlod::daemon
