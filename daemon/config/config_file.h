// The config file's syntax. What its values mean is in settings.h.
#pragma once

#include <filesystem>

#include "daemon/config/config.h"

namespace hlod::daemon {

/// Sets what the JSON file names. A mistake is a usage error that names the file and the key.
void apply_config_file(const std::filesystem::path& file, Config& config);

}  // namespace hlod::daemon
