// The location of a cache, and the names of its files.
#pragma once

#include <filesystem>
#include <string>

#include "support/descriptor.h"

namespace hlod::cache {

/// Returns $XDG_CACHE_HOME/hlod or ~/.cache/hlod. If that is not writable, or is on a network file
/// system, where SQLite's write-ahead log does not work, it returns /var/tmp/hlod-UID.
std::filesystem::path default_directory();

/// Throws if `directory` is on a network file system. FUSE and 9P may be local, so for those it
/// returns a warning. Otherwise it returns "".
std::string check_file_system(const std::filesystem::path& directory);

/// Creates `directory` if it is missing. It gets mode 700, because executables contain their
/// modules.
void make_directory(const std::filesystem::path& directory);

/// Takes the lock that guards creating and moving the index. Closing the descriptor releases it, so
/// it cannot outlive its process.
Descriptor lock_directory(const std::filesystem::path& directory);

std::filesystem::path index_file(const std::filesystem::path& directory);
/// The names of a corrupt index before and after its entries have been salvaged.
std::filesystem::path salvage_file(const std::filesystem::path& directory);
std::filesystem::path damaged_file(const std::filesystem::path& directory);
/// The temporary name of an index that is being written to replace the current one.
std::filesystem::path replacement_file(const std::filesystem::path& directory);
/// Holds the modules that crashed a worker.
std::filesystem::path crash_folder(const std::filesystem::path& directory);
/// SQLite's write-ahead log, and the file in which its connections share their locks.
std::filesystem::path log_of(const std::filesystem::path& index);
std::filesystem::path shared_memory_of(const std::filesystem::path& index);

void remove_damaged_index(const std::filesystem::path& directory);

/// Returns 0 if there is no such file.
int64_t size_of(const std::filesystem::path& file);

}  // namespace hlod::cache
