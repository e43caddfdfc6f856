// Finds the line of the user's own code that an instruction stands for.
#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Whether a source file is the user's own, and not in Python's site-packages or dist-packages.
inline bool is_users_file(std::string_view path) { return path.find("-packages/") == path.npos; }

/// Returns the origin of an instruction once it is inlined at `call`, which may be kNone.
///
/// JAX lowers a function once for all its calls. So the names in it are relative to the call, and
/// the lines of a library's function tell nothing of the user's code.
inline OriginId within_call(Module& module, OriginId call, OriginId own) {
  constexpr size_t kLongestName = 500;
  if (!module.tracks_calls || call == kNone) return own;
  Origin origin = module.origins[own];
  const Origin& site = module.origins[call];
  if (!site.op_name.empty() && site.op_name.size() + origin.op_name.size() < kLongestName) {
    origin.op_name = site.op_name + "/" + origin.op_name;
  }
  const bool has_users_line = !origin.source_file.empty() && is_users_file(origin.source_file);
  if (!has_users_line && !site.source_file.empty()) {
    origin.source_file = site.source_file;
    origin.source_line = site.source_line;
  }
  module.origins.push_back(std::move(origin));
  return static_cast<OriginId>(module.origins.size() - 1);
}

}  // namespace hlod::hlo
