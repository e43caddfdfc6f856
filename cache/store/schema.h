// Opens a cache's index, and keeps its tables at this release's version.
#pragma once

#include <filesystem>
#include <optional>

#include "cache/store/sqlite.h"

namespace hlod::cache {

/// Creates the directory and the index if they are missing. An index from a later release is an
/// error, and is left untouched.
sqlite::Database open_index_for_writing(const std::filesystem::path& directory);

/// Returns nothing if the directory has no index. It needs no write permission.
std::optional<sqlite::Database> open_index_for_reading(const std::filesystem::path& directory);

/// These return an index of this release's version that has no file.
sqlite::Database new_index_in_memory();
sqlite::Database copy_index_to_memory(const std::filesystem::path& directory);

/// Throws if a later release has upgraded the index since it was opened.
void check_version(sqlite::Database& index, const std::filesystem::path& directory);

}  // namespace hlod::cache
