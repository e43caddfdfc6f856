// Saves the modules that crash a worker, for bug reports.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hlod::daemon {

/// Saves a module in the cache's directory, where the last few are kept. Returns a sentence that
/// says where it is, or why it could not be saved.
std::string save_crashed_module(const std::filesystem::path& cache_dir, std::string_view module);

}  // namespace hlod::daemon
