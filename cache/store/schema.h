// Opens a cache's index, and keeps its tables at this release's version.
#pragma once

#include <filesystem>
#include <optional>

#include "cache/store/sqlite.h"

namespace hlod::cache {

/// Creates what is missing. An index from a later release is an error, and is left untouched.
sqlite::Database open_index_for_writing(const std::filesystem::path& directory);

/// Nothing if no index has been made there. Needs no permission to write.
std::optional<sqlite::Database> open_index_for_reading(const std::filesystem::path& directory);

/// These have this release's version, and no file.
sqlite::Database new_index_in_memory();
sqlite::Database copy_index_to_memory(const std::filesystem::path& directory);

/// Throws if a later release has upgraded the index since it was opened.
void check_version(sqlite::Database& index, const std::filesystem::path& directory);

}  // namespace hlod::cache
