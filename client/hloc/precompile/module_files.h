// Check the modules among other files, without parsing any.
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

/// A path that is no folder is taken for a module. In a folder, at any depth, a file is one if its
/// name or its first bytes say so. Links are followed, and nothing is visited twice.
ModuleFiles find_modules(std::span<const std::string> paths);

}  // namespace hlod::hloc
