// The table of settings, which defines each one once for flags, the environment and the config
// file.
#pragma once

#include <span>
#include <string>

#include "daemon/config/config.h"

namespace hlod::daemon {

struct Setting {
  enum Form {
    number,  ///< In a file, a number or a string.
    text,
    path,  ///< In a config file, a relative path starts at that file's folder.
    list,  ///< Has commas between its items. In a file it may be an array.
  };

  std::string_view key;  ///< The flag has dashes for its underscores.
  const char* variable;  ///< Null if there is none.
  Form form;
  const char* value_name;
  const char* help;
  /// Throws an Error that says what is wrong with the value, but not where it came from.
  void (*set)(Config& config, const std::string& value);
};

std::span<const Setting> settings();

/// Fills in every default except the endpoint and the cache's folder, which depend on other
/// settings.
Config default_config(bool on_demand);
/// Fills in the number of workers and their limits, where no setting has, from what the cgroup
/// allows.
void derive_worker_limits(Config& config);

}  // namespace hlod::daemon
