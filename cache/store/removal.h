// Removes things from a cache, even when its disk is full.
#pragma once

#include <filesystem>
#include <functional>

#include "cache/store/writer.h"

namespace hlod::cache {

/// Removes things from a cache, and returns how many entries it removed. It may be run twice.
using Remover = std::function<int64_t(Writer&)>;

/// Runs `remover` on the cache in `directory`, and returns how many entries were removed.
///
/// SQLite writes every change to its log first, so even a deletion needs free space. If there is
/// none, `remover` runs on a copy of the index in memory, which then replaces the index on disk.
/// Running daemons notice the new file, as they do after a rebuild.
int64_t remove_from(const std::filesystem::path& directory, int64_t size_limit,
                    const Remover& remover);

/// Removes every entry, kernel, refusal and saved module, and returns the number of entries.
///
/// The index is replaced by a new one that keeps only the counts of hits and misses. So no bytes of
/// a module remain in unused pages or in the log, and this works on a full disk or a damaged index.
int64_t remove_everything(const std::filesystem::path& directory);

}  // namespace hlod::cache
