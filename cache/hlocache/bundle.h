// A bundle carries entries from one cache to another. It holds no names, paths or counts.
//
//   hlod-bundle 1\n
//   KEY SIZE\n, and SIZE bytes: the entry, as in cache/remote/object.h     (for each entry)
//   end COUNT\n
#pragma once

#include <string>
#include <vector>

#include "cache/store/store.h"

namespace hlod::cache {

// Export and import hold one entry in memory at a time. The file "-" is standard output or input.

struct Exported {
  int64_t entries = 0;
  int64_t bytes = 0;
  std::vector<std::string> damaged_keys;  ///< These were left out.
};

/// Replaces `file` atomically. `store` may be null if there are no keys.
Exported export_bundle(Store* store, const std::vector<std::string>& keys, const std::string& file);

struct Imported {
  int64_t added = 0;
  int64_t present = 0;
};

/// Reads the bundle twice, so that a damaged one is refused before anything has changed.
Imported import_bundle(const std::filesystem::path& directory, const std::string& file);

}  // namespace hlod::cache
