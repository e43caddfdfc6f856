#include "cache/store/removal.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cache/store/directory.h"
#include "cache/store/schema.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;
using sqlite::DiskFull;

int64_t entries_in(const std::vector<Totals>& groups) {
  int64_t entries = 0;
  for (const Totals& group : groups) entries += group.entries;
  return entries;
}

/// Deletes a file and truncates it, which frees its space even if a running daemon has it open.
void discard(const fs::path& file) {
  const Descriptor held(::open(file.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  fs::remove(file);
  struct stat facts{};
  if (held && ::fstat(held.get(), &facts) == 0 && facts.st_nlink == 0) {
    std::ignore = ::ftruncate(held.get(), 0);
  }
}

// The next two remove only files with the expected names, in case the user named a folder that is
// not a cache.

void remove_blob_files(const fs::path& directory) {
  const BlobFiles files(directory);
  std::error_code not_empty;
  for (const fs::path& file : files.list()) {
    if (file != files.path_of(file.filename().native())) continue;
    fs::remove(file);
    fs::remove(file.parent_path(), not_empty);
  }
  files.remove_temporaries();
}

void remove_crashed_modules(const fs::path& directory) {
  std::error_code absent_or_not_empty;
  const fs::path folder = crash_folder(directory);
  for (const fs::path& file : fs::directory_iterator(folder, absent_or_not_empty)) {
    const bool is_temporary = file.filename().native().starts_with(".hlod-");
    if (is_temporary || file.extension() == ".module") fs::remove(file);
  }
  fs::remove(folder, absent_or_not_empty);
}

/// Keeps every other writer out of a cache while its index is being replaced.
class IndexReplacement {
 public:
  explicit IndexReplacement(const fs::path& directory)
      : directory_(directory), directory_lock_(lock_directory(directory)) {
    had_index_ = ::stat(index_file(directory).c_str(), &old_index_) == 0;
    if (!had_index_) return;
    // The directory's lock stops new writers, and SQLite's own stops those that are open already.
    // If the index is damaged, or there is no room for SQLite's locks, then nobody can write.
    try {
      write_lock_.emplace(index_file(directory), Database::Access::create);
      write_lock_->run("BEGIN IMMEDIATE");
    } catch (const DiskFull&) {
      write_lock_.reset();
    } catch (const sqlite::Corrupt&) {
      write_lock_.reset();
    }
  }
  ~IndexReplacement() { ::unlink(replacement_file(directory_).c_str()); }

  bool had_index() const { return had_index_; }

  /// Writes `index` beside the old one, and returns whether there was room for all of it.
  bool write_replacement(Database& index) const {
    const fs::path temporary = replacement_file(directory_);
    fs::remove(temporary);
    if (const Descriptor file(
            ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        file) {
      // Root may prune another user's cache, which must stay that user's.
      std::ignore = ::fchown(file.get(), old_index_.st_uid, old_index_.st_gid);
      ::fchmod(file.get(), old_index_.st_mode & 0777);
    } else if (errno == ENOSPC || errno == EDQUOT) {
      return false;
    } else {
      fail(Fault::environment, "cannot write {}: {}", temporary.string(), describe_errno());
    }
    try {
      Database copy(temporary, Database::Access::create);
      copy.run_script("PRAGMA journal_mode = OFF");
      index.copy_to(copy);
      return true;
    } catch (const DiskFull&) {
      return false;
    }
  }

  void discard_old() const {
    const fs::path index = index_file(directory_);
    discard(index);
    discard(log_of(index));
    fs::remove(shared_memory_of(index));  // Other processes have it mapped, so it keeps its size.
  }

  void install_replacement() const {
    fs::rename(replacement_file(directory_), index_file(directory_));
  }

 private:
  fs::path directory_;
  Descriptor directory_lock_;
  std::optional<Database> write_lock_;
  struct stat old_index_{};
  bool had_index_ = false;
};

/// Changes an index in memory, and the cache's real blob files.
class MemoryWriter : public Writer {
 public:
  MemoryWriter(const fs::path& directory, Database index, int64_t size_limit)
      : Writer(directory, std::move(index), size_limit) {}

  Database& index() { return index_; }
  int64_t index_bytes() { return index_.integer("PRAGMA page_count") * sqlite::kPageSize; }
  int64_t blob_files() { return index_.integer("SELECT count FROM files"); }
};

/// Returns how many entries are left.
int64_t remove_in_memory(const fs::path& directory, int64_t size_limit, const Remover& remover) {
  const IndexReplacement replacement(directory);
  MemoryWriter writer(directory, copy_index_to_memory(directory), size_limit);
  const int64_t files_before = writer.blob_files();
  const int64_t removed = remover(writer);
  const int64_t left = entries_in(writer.totals());

  const fs::path index = index_file(directory);
  if (removed == 0 && writer.index_bytes() >= size_of(index) + size_of(log_of(index))) return left;
  const bool fits_beside_old = replacement.write_replacement(writer.index());
  // If removing files made no room, as under a quota that is far exceeded, then neither would
  // removing the old index, and the remaining entries would be lost with it.
  if (!fits_beside_old && writer.blob_files() < files_before &&
      !size_of(replacement_file(directory))) {
    throw DiskFull(fmt::format(
        "{} has no room to write, even though files were removed: free more of its disk, or run "
        "`hlocache rm --all`",
        directory.string()));
  }
  replacement.discard_old();
  if (!fits_beside_old && !replacement.write_replacement(writer.index())) {
    remove_blob_files(directory);
    throw DiskFull(fmt::format("the cache in {} was emptied: its disk had no room for a new index",
                               directory.string()));
  }
  replacement.install_replacement();
  return left;
}

std::vector<Totals> totals_of(const fs::path& directory) {
  std::optional<Store> store = Store::open_for_reading(directory);
  return store ? store->totals() : std::vector<Totals>();
}

}  // namespace

int64_t remove_from(const fs::path& directory, int64_t size_limit, const Remover& remover) {
  const int64_t entries_before = entries_in(totals_of(directory));
  try {
    Writer writer(directory, size_limit);
    return remover(writer);
  } catch (const DiskFull&) {
    return std::max<int64_t>(0, entries_before - remove_in_memory(directory, size_limit, remover));
  }
}

int64_t remove_everything(const fs::path& directory) {
  if (!fs::exists(directory)) return 0;
  std::vector<Totals> totals;
  try {
    totals = totals_of(directory);
  } catch (const sqlite::Corrupt&) {
    // A damaged index is removed like any other, but its counts cannot be carried over.
  }

  const IndexReplacement replacement(directory);
  replacement.discard_old();
  for (const fs::path& index : {salvage_file(directory), damaged_file(directory)}) {
    discard(index);
    discard(log_of(index));
  }
  remove_blob_files(directory);
  remove_crashed_modules(directory);

  // A directory with no index is also an empty cache, so it is not an error if the disk is still
  // full.
  MemoryWriter writer(directory, new_index_in_memory(), 0);
  writer.raise_counts_to(totals);
  if (replacement.had_index() && replacement.write_replacement(writer.index())) {
    replacement.install_replacement();
  }
  return entries_in(totals);
}

}  // namespace hlod::cache
