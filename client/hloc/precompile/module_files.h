// Finds the modules among other files, without parsing any of them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hlod::hloc {

struct ModuleFile {
  std::string path;
  int64_t bytes = 0;
  std::string problem;  ///< Why the file, or a folder that may hold modules, cannot be read.
};

struct ModuleFiles {
  std::vector<ModuleFile> modules;
  size_t skipped = 0;
};

/// A path that is not a folder is taken as a module. Folders are searched at any depth, for files
/// whose names or first bytes are those of a module. Links are followed, and nothing is visited
/// twice.
ModuleFiles find_modules(std::span<const std::string> paths);

}  // namespace hlod::hloc
