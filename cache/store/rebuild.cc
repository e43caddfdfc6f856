#include "cache/store/rebuild.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include <set>
#include "cache/store/checksum.h"
#include "cache/store/directory.h"
#include "cache/store/rows.h"
#include "cache/store/writer.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;

/// Copies the rows that SQLite can still read from a damaged index, and that pass their checksums.
///
/// It reads the tables alone, since their indexes may be what is damaged. A scan ends at the first
/// damaged page, so each table is scanned from both ends.
class Salvage {
 public:
  explicit Salvage(const fs::path& directory)
      : file_(salvage_file(directory)), files_(directory), writer_(directory), batch_(writer_) {}

  /// Returns how many entries were intact.
  int64_t run() {
    const int64_t entries = copy_rows("entries", &Salvage::copy_entry);
    copy_rows("shortcuts", &Salvage::copy_shortcut);
    batch_.flush();

    std::vector<Totals> totals;
    until_damage([&] {
      Database damaged = open();
      for (auto rows = damaged.query("SELECT * FROM totals"); rows.next();) {
        totals.push_back(totals_from(rows));
      }
    });
    writer_.raise_counts_to(totals);
    return entries;
  }

 private:
  static void until_damage(const std::function<void()>& read) try {
    read();
  } catch (const sqlite::Corrupt&) {
    return;
  }

  Database open() const {
    Database damaged(file_, Database::Access::read);
    // This makes SQLite tolerate a truncated file, and a schema that it can only partly parse.
    damaged.run_script("PRAGMA writable_schema = ON");
    return damaged;
  }

  /// Returns for how many rows `copy` succeeded.
  int64_t copy_rows(std::string_view table, bool (Salvage::*copy)(Database&, int64_t row)) {
    std::set<int64_t> copied;
    for (const char* direction : {"ASC", "DESC"}) {
      std::optional<Database> damaged;
      std::vector<int64_t> rows;
      until_damage([&] {
        auto scan = damaged.emplace(open()).query_composed(
            fmt::format("SELECT rowid FROM {} NOT INDEXED ORDER BY rowid {}", table, direction));
        while (scan.next()) rows.push_back(scan.integer());
      });
      for (const int64_t row : rows) {
        until_damage([&] {
          if (!copied.contains(row) && (this->*copy)(*damaged, row)) copied.insert(row);
        });
      }
    }
    return std::ssize(copied);
  }

  bool copy_entry(Database& damaged, int64_t id) {
    // Before version 3 the table has no `origin`, and that name then means the outer, empty one.
    auto row = damaged.query(
        "SELECT " ENTRY ", " BLOB
        ","
        " (SELECT (SELECT origin FROM entries WHERE rowid = ?1) FROM (SELECT '' AS origin))"
        " FROM entries e JOIN blobs b ON b.rowid = blob WHERE e.rowid = ?1",
        id);
    if (!row.next()) return false;
    const Entry entry = entry_from(row);
    const auto artifact = std::make_shared<Artifact>(
        Artifact{entry.summary, BlobRow(row).read(files_), std::string(row.bytes())});
    if (checksum_of(*artifact) != entry.checksum) return false;
    if (!writer_.entry(entry.summary.key)) {
      batch_.add(artifact, {.hits = entry.hits, .last = entry.last_used, .first = entry.created});
    }
    return true;
  }

  bool copy_shortcut(Database& damaged, int64_t id) {
    auto row =
        damaged.query("SELECT " SHORTCUT ", note_checksum, " BLOB
                      " FROM shortcuts s LEFT JOIN blobs b ON b.rowid = note WHERE s.rowid = ?",
                      id);
    if (!row.next()) return false;
    DatedShortcut dated = shortcut_from(row);
    if (checksum_of(dated) != row.integer()) return false;
    const int64_t note_checksum = row.integer();
    dated.shortcut.note = BlobRow(row).read(files_);
    if (checksum_of(dated.request, dated.shortcut.note) != note_checksum) return false;
    batch_.add(std::move(dated));
    return true;
  }

  const fs::path file_;
  BlobFiles files_;
  Writer writer_;
  Batch batch_;
};

void move_index(const fs::path& from, const fs::path& to) {
  std::error_code absent;
  fs::remove(shared_memory_of(from), absent);
  fs::rename(log_of(from), log_of(to), absent);
  fs::rename(from, to);
}

}  // namespace

void set_index_aside(const fs::path& directory, const sqlite::Corrupt& corrupt) {
  const Descriptor lock = lock_directory(directory);
  if (!corrupt.concerns(index_file(directory))) return;
  remove_damaged_index(directory);
  // If an earlier index is still waiting to be salvaged, it holds more than this one, so it is
  // kept.
  move_index(index_file(directory), fs::exists(salvage_file(directory)) ? damaged_file(directory)
                                                                        : salvage_file(directory));
}

std::optional<int64_t> salvage(const fs::path& directory) {
  const fs::path file = salvage_file(directory);
  const Descriptor claim(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!claim || ::flock(claim.get(), LOCK_EX | LOCK_NB) != 0 || !fs::exists(file)) {
    return std::nullopt;
  }
  const int64_t whole = Salvage(directory).run();
  move_index(file, damaged_file(directory));
  return whole;
}

}  // namespace hlod::cache
