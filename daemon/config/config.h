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
  /// From the program on. Arguments may hold {input}, {output} and {level}, or be {flags}.
  std::vector<std::string> command;
  std::vector<std::string> version_command;
  std::vector<std::string> allowed_flags;  ///< The names of those that a request may pass on.
  /// Those of the daemon's variables that the target names and that are set, as "NAME=value".
  std::vector<std::string> variables;
};

/// Checked, and with every default filled in.
struct Config {
  std::string endpoint;
  std::filesystem::path cache_dir;
  std::filesystem::path worker_program;
  int workers = 0;
  int queue_limit = 256;            ///< How many jobs may wait for a worker.
  int64_t worker_memory_bytes = 0;  ///< Zero for no limit.
  int64_t cache_size_bytes = 0;     ///< Zero for no limit.
  std::string remote_cache;         ///< A URL, which may hold secrets.
  std::vector<ExternalTarget> targets;
  FleetConfig fleet;
  std::optional<gid_t> group;    ///< Its members are served, besides this user and root.
  std::vector<uid_t> users;      ///< So are these.
  double drain_seconds = 10;     ///< What requests under way get to finish, once the daemon stops.
  double idle_exit_seconds = 0;  ///< Zero for never.
  Severity log_level = Severity::info;
  bool on_demand = false;  ///< A client started this daemon.
};

/// Flags beat the environment, which beats the config file. Gives nothing after --help,
/// --version or --check, which it answers.
std::optional<Config> read_config(int argc, const char* const* argv);

}  // namespace hlod::daemon
