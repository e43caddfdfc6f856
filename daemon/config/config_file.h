// Parses the config file. settings.h defines what its values mean.
#pragma once

#include <filesystem>

#include "daemon/config/config.h"

namespace hlod::daemon {

/// Applies the settings in a JSON file. A mistake is a usage error that names the file and the key.
void apply_config_file(const std::filesystem::path& file, Config& config);

}  // namespace hlod::daemon
