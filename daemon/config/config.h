// The daemon's settings. See docs/daemon.md.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "daemon/fleet/config.h"
#include "daemon/log.h"

namespace hlod::daemon {

/// A target that another program compiles for.
struct ExternalTarget {
  std::string name;
  /// The program and its arguments, which may contain {input}, {output} and {level}, or be {flags}.
  std::vector<std::string> command;
  std::vector<std::string> version_command;
  std::vector<std::string> allowed_flags;  ///< The names of those that a request may pass on.
  /// The daemon's environment variables to pass on, as "NAME=value".
  std::vector<std::string> variables;
};

/// The settings, validated and with every default filled in.
struct Config {
  std::string endpoint;
  std::filesystem::path cache_dir;
  std::filesystem::path worker_program;
  int workers = 0;
  int queue_limit = 256;            ///< How many jobs may wait for a worker.
  int64_t worker_memory_bytes = 0;  ///< Zero for no limit.
  int64_t total_worker_memory_bytes = 0;
  int64_t cache_size_bytes = 0;  ///< Zero for no limit.
  std::string remote_cache;      ///< A URL, which may hold secrets.
  std::vector<ExternalTarget> targets;
  FleetConfig fleet;
  std::optional<gid_t> group;    ///< Its members are served, besides this user and root.
  std::vector<uid_t> users;      ///< So are these.
  double drain_seconds = 10;     ///< The time that requests get to finish when the daemon stops.
  double idle_exit_seconds = 0;  ///< Zero for never.
  Severity log_level = Severity::info;
  bool on_demand = false;  ///< A client started this daemon.
};

/// Reads the flags, the environment and the config file, in that order of precedence. For --help,
/// --version and --check, it prints the answer and returns nothing.
std::optional<Config> read_config(int argc, const char* const* argv);

}  // namespace hlod::daemon
