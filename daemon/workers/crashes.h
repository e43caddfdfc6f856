#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hlod::daemon {

/// Keeps a module that crashed a worker in the cache's directory, with the few before it. Returns a
/// sentence that says where, or why not.
std::string save_crashed_module(const std::filesystem::path& cache_dir, std::string_view module);

}  // namespace hlod::daemon
