#pragma once

#include <filesystem>
#include <string_view>

#include "support/descriptor.h"

namespace hlod::daemon {

/// Puts a daemon that a client started into the background, so that it is nobody's child.
/// The process that the client waits for stays until the daemon has reported.
class Daemonizer {
 public:
  /// Forks, and returns only in the child. Call it before any thread starts.
  Daemonizer();

  /// Makes the parent exit: with 0, or after printing `failure`. Only the first report counts.
  void report(std::string_view failure = {});

 private:
  Descriptor to_parent_;
};

/// Sends standard error to hlod.log in `cache_dir`, or nowhere if that cannot be written.
void redirect_log_into(const std::filesystem::path& cache_dir);

/// After that, moves a log of over 4 MiB to hlod.log.old, and starts a new one.
void rotate_log_if_large(const std::filesystem::path& cache_dir);

}  // namespace hlod::daemon
