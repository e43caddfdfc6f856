#include "cache/store/rebuild.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "cache/store/checksum.h"
#include "cache/store/directory.h"
#include "cache/store/pages.h"
#include "cache/store/rows.h"
#include "cache/store/writer.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;
using sqlite::Pages;
using sqlite::RawRow;

// A page does not say which table it belongs to, but each of these has a width of its own.
constexpr size_t kBlobColumns = 5;
constexpr size_t kTotalsColumns = 7;
constexpr size_t kShortcutColumns = 11;
constexpr size_t kEntryColumns = 16;
/// A row that was written before version 3 has no origin, even after the upgrade.
constexpr size_t kEntryColumnsWithoutOrigin = 15;

class Salvage {
 public:
  explicit Salvage(const fs::path& directory)
      : pages_(salvage_file(directory), log_of(salvage_file(directory))),
        files_(directory),
        writer_(directory),
        batch_(writer_) {}

  int64_t run() {
    std::vector<Pages::Place> entries;
    std::vector<Pages::Place> shortcuts;
    std::vector<Totals> totals;
    pages_.for_each_row([&](Pages::Place place, RawRow row) {
      if (row.columns() == kBlobColumns) blobs_.emplace(row.number(), place);
      if (row.columns() == kEntryColumns || row.columns() == kEntryColumnsWithoutOrigin) {
        entries.push_back(place);
      }
      if (row.columns() == kShortcutColumns) shortcuts.push_back(place);
      if (row.columns() == kTotalsColumns) totals.push_back(totals_from(row));
    });
    int64_t whole = 0;
    for (const Pages::Place place : entries) whole += save_entry(pages_.row_at(place));
    for (const Pages::Place place : shortcuts) save_shortcut(pages_.row_at(place));
    batch_.flush();
    writer_.raise_counts_to(totals);
    return whole;
  }

 private:
  /// Damage may have given two blobs one number, so the caller's checksum chooses.
  template <class Fits>
  bool find_blob(int64_t number, const Fits& fits) {
    const auto [first, last] = blobs_.equal_range(number);
    return std::any_of(first, last, [&](const auto& numbered) {
      RawRow row = pages_.row_at(numbered.second);
      row.integer();
      return fits(blob_from(row, files_));
    });
  }

  bool save_entry(RawRow row) {
    row.integer();
    const Entry entry = entry_from(row);
    const auto artifact = std::make_shared<Artifact>(Artifact{entry.summary});
    const int64_t blob = row.integer();
    artifact->origin = row.bytes();
    const bool whole = find_blob(blob, [&](std::string bytes) {
      artifact->hlox = std::move(bytes);
      return checksum_of(*artifact) == entry.checksum;
    });
    if (whole && !writer_.entry(entry.summary.key)) {
      batch_.add(artifact, {.hits = entry.hits, .last = entry.last_used, .first = entry.created});
    }
    return whole;
  }

  void save_shortcut(RawRow row) {
    row.integer();
    DatedShortcut dated = shortcut_from(row);
    if (checksum_of(dated) != row.integer()) return;
    row.integer();
    const int64_t note = row.integer();
    const auto fits = [&, checksum = row.integer()](std::string bytes) {
      dated.shortcut.note = std::move(bytes);
      return checksum_of(dated.request, dated.shortcut.note) == checksum;
    };
    if (fits("") || find_blob(note, fits)) batch_.add(std::move(dated));
  }

  Pages pages_;
  std::unordered_multimap<int64_t, Pages::Place> blobs_;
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
  // An index that still waits to be salvaged holds more than its short-lived successor.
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
