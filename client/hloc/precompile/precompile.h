// The command `hloc precompile`. See docs/precompile.md.
#pragma once

#include <string>
#include <vector>

#include "client/hloc/commands.h"

namespace hlod::hloc {

struct PrecompileFlags {
  std::vector<std::string> paths;
  bool from_cache = false;  ///< Also the modules of this user's eager entries.
  bool has_level = false;   ///< Otherwise a Neuron cache's own flags may give it.
  int jobs = 0;             ///< Zero for one per CPU.
};

/// Prints its report, and then throws if any module failed.
void precompile(Flags flags, const PrecompileFlags& own);

}  // namespace hlod::hloc
