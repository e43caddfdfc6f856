// Replaces a corrupt index with a new one, which gets the entries that can still be read.
#pragma once

#include <filesystem>
#include <optional>

#include "cache/store/sqlite.h"

namespace hlod::cache {

/// Moves the index out of the way, unless another process already has.
void set_index_aside(const std::filesystem::path& directory, const sqlite::Corrupt& corrupt);

/// Copies the intact entries of an index that was set aside into the current one, and returns their
/// number. If it is interrupted, the next call starts again. Returns nothing if no index is
/// waiting, or if another process is salvaging it.
std::optional<int64_t> salvage(const std::filesystem::path& directory);

}  // namespace hlod::cache
