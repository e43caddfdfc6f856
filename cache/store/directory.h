// Where a cache lies, and the names of its files.
#pragma once

#include <filesystem>
#include <string>

#include "support/descriptor.h"

namespace hlod::cache {

/// $XDG_CACHE_HOME/hlod or ~/.cache/hlod. Where that is not writable, or is on a network file
/// system (on which SQLite's log cannot be shared), it is /var/tmp/hlod-UID.
std::filesystem::path default_directory();

/// Throws if `directory` is on a network file system. FUSE and 9P may be local, so for them it only
/// returns a warning. Empty otherwise.
std::string check_file_system(const std::filesystem::path& directory);

/// Makes `directory` if it is missing, for its owner alone: executables hold their modules.
void make_directory(const std::filesystem::path& directory);

/// Is held while an index is made or moved. It ends with its descriptor, and so with its process.
Descriptor lock_directory(const std::filesystem::path& directory);

std::filesystem::path index_file(const std::filesystem::path& directory);
/// A corrupt index until it has been salvaged, and afterwards.
std::filesystem::path salvage_file(const std::filesystem::path& directory);
std::filesystem::path damaged_file(const std::filesystem::path& directory);
/// An index that is being written, to replace the current one.
std::filesystem::path replacement_file(const std::filesystem::path& directory);
/// Holds the modules that crashed a worker.
std::filesystem::path crash_folder(const std::filesystem::path& directory);
/// SQLite's write-ahead log, and the file in which its connections share their locks.
std::filesystem::path log_of(const std::filesystem::path& index);
std::filesystem::path shared_memory_of(const std::filesystem::path& index);

void remove_damaged_index(const std::filesystem::path& directory);

/// 0 if there is no such file.
int64_t size_of(const std::filesystem::path& file);

}  // namespace hlod::cache
