// The size limit, and the part of Writer that removes things.

#include <algorithm>
#include <set>

#include "cache/store/directory.h"
#include "cache/store/writer.h"
#include "support/text.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

/// Limits the removals in one transaction, so that other writers never wait long.
constexpr int kMostPerTransaction = 500;
constexpr int64_t kLargestLog = 8 << 20;
/// The size of an index with no entries, plus SQLite's shared memory.
constexpr int64_t kEmptyCache = 160 << 10;

int64_t room_for_log(int64_t limit) { return std::min(limit / 8, kLargestLog); }

/// Eviction goes a little further than it must, so that not every write has to evict.
int64_t size_after_eviction(int64_t limit) { return limit - room_for_log(limit) - limit / 16; }

}  // namespace

bool Store::exceeds(int64_t size_limit) {
  return size_limit != 0 && bytes_without_log() + room_for_log(size_limit) > size_limit;
}

bool Writer::fits(const Blob& blob) const {
  return size_limit_ == 0 ||
         std::ssize(blob.stored()) + kEmptyCache <= size_after_eviction(size_limit_);
}

void Writer::remove_entry(int64_t row) {
  std::vector<int64_t> shortcuts;
  for (auto rows = index_.query("SELECT s.id FROM entries e JOIN shortcuts s USING (key)"
                                " WHERE e.id = ?",
                                row);
       rows.next();) {
    shortcuts.push_back(rows.integer());
  }
  for (const int64_t shortcut : shortcuts) remove_shortcut(shortcut);
  const int64_t blob = index_.integer("SELECT blob FROM entries WHERE id = ?", row);
  index_.run("DELETE FROM entries WHERE id = ?", row);
  // If an SQL index names a row that does not exist, eviction would otherwise loop forever.
  if (index_.rows_changed() == 0) index_.throw_corrupt("an index disagrees with its table");
  release_blob(blob);
  ++entries_removed_;
}

bool Writer::remove_stalest(int64_t time) {
  const auto row_before_time = [&](const char* sql) -> int64_t {
    auto stalest = index_.query(sql);
    const int64_t last_used = stalest.next() ? stalest.integer() : time;
    if (last_used >= time) return 0;
    time = last_used;
    return stalest.integer();
  };
  const int64_t entry = row_before_time("SELECT last_used, id FROM entries ORDER BY last_used");
  const int64_t kernel = row_before_time("SELECT last_used, rowid FROM kernels ORDER BY rowid");
  if (kernel) {
    index_.run("DELETE FROM kernels WHERE rowid = ?", kernel);
    if (index_.rows_changed() == 0) index_.throw_corrupt("kernels are out of order");
  } else if (entry) {
    remove_entry(entry);
  }
  return kernel || entry;
}

int64_t Writer::remove_each(const std::function<bool()>& remove_one) {
  entries_removed_ = 0;
  for (bool more = true; more;) {
    transaction([&] {
      for (int i = 0; more && i < kMostPerTransaction; ++i) more = remove_one();
    });
    settle_files();
  }
  index_.empty_log();
  return entries_removed_;
}

int64_t Writer::remove(const std::vector<std::string>& keys) {
  return remove_each([&, key = keys.begin()]() mutable {
    if (key == keys.end()) return false;
    if (const int64_t row = row_of_key(*key++)) remove_entry(row);
    return true;
  });
}

int64_t Writer::remove_unused_since(int64_t time) {
  return remove_each([&] { return remove_stalest(time); });
}

int64_t Writer::keep_within_limit() {
  if (size_limit_ == 0) return 0;
  if (!exceeds(size_limit_)) {
    if (size_of(log_of(index_file(directory_))) > room_for_log(size_limit_)) index_.empty_log();
    return 0;
  }
  remove_damaged_index(directory_);
  forget_failures();
  return remove_each([&] {
    return bytes_without_log() > size_after_eviction(size_limit_) && remove_stalest(INT64_MAX);
  });
}

void Writer::forget_failures() {
  transaction([&] { index_.run("DELETE FROM failures"); });
}

void Writer::collect() {
  if (fs::exists(salvage_file(directory_))) return;
  remove_damaged_index(directory_);
  forget_failures();
  transaction([&] {
    index_.run(
        "DELETE FROM blobs WHERE id NOT IN (SELECT blob FROM entries)"
        " AND id NOT IN (SELECT note FROM shortcuts)");
    index_.run("INSERT INTO loose_files VALUES ('')");  // This makes settle_files run.
  });
  settle_files();
  remove_unlisted(files_.list());
  index_.empty_log();
}

void Writer::remove_stray_files() {
  const std::vector<fs::path> files = files_.list();
  if (std::ssize(files) != index_.integer("SELECT count FROM files")) remove_unlisted(files);
}

void Writer::remove_unlisted(const std::vector<fs::path>& files) {
  transaction([&] {
    if (fs::exists(salvage_file(directory_))) return;
    std::set<fs::path> listed;
    for (auto rows = index_.query("SELECT digest FROM blobs WHERE size > ?", kLargestInline);
         rows.next();) {
      listed.insert(files_.path_of(rows.bytes()));
    }
    for (const fs::path& file : files) {
      if (!listed.contains(file)) BlobFiles::remove(file);
    }
  });
}

void Writer::repair(const Findings& findings) {
  remove(findings.damaged_keys);
  transaction([&] {
    for (const int64_t row : findings.damaged_shortcuts) remove_shortcut(row);
    if (findings.damaged_failures > 0) index_.run("DELETE FROM failures");
    for (const int64_t row : findings.damaged_kernels) {
      index_.run("DELETE FROM kernels WHERE rowid = ?", row);
    }
    // Deleting a damaged row subtracted the wrong amounts from the running sums, so they are
    // recomputed.
    index_.run(
        "UPDATE kernel_totals SET (count, bytes) ="
        " (SELECT count(*), total(length(code)) FROM kernels)");
    index_.run(
        "UPDATE totals SET (entries, bytes) = (SELECT count(*), coalesce(sum(size), 0) FROM entries"
        " WHERE level = totals.level AND target = totals.target)");
    index_.run(
        "UPDATE files SET (count, blocks, guard) = (SELECT count(*), total(stored_size / 4096 + 1),"
        " -total(stored_size / 4096 + 2) FROM blobs WHERE size > ?)",
        kLargestInline);
  });
  remove_stray_files();
}

void Writer::raise_counts_to(const std::vector<Totals>& groups) {
  transaction([&] {
    for (const Totals& group : groups) {
      // These rows have no checksum, so only those that look plausible are carried over.
      const std::string names = group.level + group.target;
      if (group.level.empty() || names != as_utf8(names) || group.hits < 0) continue;
      index_.run(
          "INSERT INTO totals VALUES (?1, ?2, 0, 0, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET"
          " misses = max(misses, ?3), hits = max(hits, ?4),"
          " saved_microseconds = max(saved_microseconds, ?5)",
          group.level, group.target, group.misses, group.hits, group.saved_microseconds);
    }
  });
}

}  // namespace hlod::cache
