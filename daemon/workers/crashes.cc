#include "daemon/workers/crashes.h"

#include <fmt/core.h>

#include <map>

#include "cache/store/directory.h"
#include "support/files.h"
#include "support/sha256.h"

namespace hlod::daemon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostSaved = 4;

void remove_oldest(const fs::path& folder) {
  std::multimap<fs::file_time_type, fs::path> files;
  std::error_code gone;
  for (const auto& file : fs::directory_iterator(folder)) {
    files.emplace(file.last_write_time(gone), file.path());
  }
  for (; files.size() > kMostSaved; files.erase(files.begin())) {
    fs::remove(files.begin()->second, gone);
  }
}

}  // namespace

std::string save_crashed_module(const fs::path& cache_dir, std::string_view module) try {
  const fs::path folder = cache::crash_folder(cache_dir);
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  const fs::path file = folder / fmt::format("{:.16}.module", sha256_hex(module));
  write_file_atomically(file, module);
  remove_oldest(folder);
  return fmt::format("The module is saved as {}", file.string());
} catch (const std::exception& error) {
  return fmt::format("The module could not be saved: {}", error.what());
}

}  // namespace hlod::daemon
