// Replaces a corrupt index with a new one that holds whatever was still whole.
#pragma once

#include <filesystem>
#include <optional>

#include "cache/store/sqlite.h"

namespace hlod::cache {

/// Moves the index out of the way, unless another process already has.
void set_index_aside(const std::filesystem::path& directory, const sqlite::Corrupt& corrupt);

/// Copies the whole entries of an index that was set aside into the current one, and counts them.
/// If it is interrupted, the next call goes on. Nothing if none waits, or another process is at it.
std::optional<int64_t> salvage(const std::filesystem::path& directory);

}  // namespace hlod::cache
