#include "cache/store/store.h"

#include <algorithm>
#include <array>

#include "cache/store/checksum.h"
#include "cache/store/directory.h"
#include "cache/store/rows.h"
#include "cache/store/schema.h"
#include "support/process/program.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRowsAtOnce = 1000;
constexpr int64_t kBlockSize = 4096;
constexpr int64_t kSharedMemory = 32 << 10;

template <class Read>
bool is_damaged(const Read& read) {
  try {
    read();
    return false;
  } catch (const Damaged&) {
    return true;
  }
}

/// Returns nothing if the row belongs to another request with the same hash.
std::optional<Shortcut> verified_shortcut(sqlite::Rows& row, std::string_view request) {
  DatedShortcut dated = shortcut_from(row);
  if (checksum_of(dated) != row.integer()) {
    throw Damaged(fmt::format("the shortcut of request {} is damaged", request));
  }
  if (dated.request != request) return std::nullopt;
  return std::move(dated.shortcut);
}

Entry described_entry(sqlite::Rows& row) {
  Entry entry = entry_from(row);
  entry.digest = row.bytes();
  entry.stored_size = row.integer();
  return entry;
}

}  // namespace

std::optional<Store> Store::open_for_reading(const fs::path& directory) {
  auto index = open_index_for_reading(directory);
  if (!index) return std::nullopt;
  return Store(directory, std::move(*index));
}

SharedArtifact Store::artifact_from(sqlite::Rows& row, std::string_view key,
                                    const ReadLarge& read_large) const {
  const Entry entry = entry_from(row);
  const BlobRow blob(row);
  const std::string_view origin = row.bytes();
  const auto read = [&]() -> SharedArtifact {
    std::string bytes = blob.read(files_);
    auto artifact = std::make_shared<Artifact>(
        Artifact{entry.summary, read_large ? share(std::move(bytes)) : std::move(bytes),
                 std::string(origin)});
    if (artifact->summary.key != key || checksum_of(*artifact) != entry.checksum) {
      throw Damaged(fmt::format("entry {} is damaged: its checksum does not match", key));
    }
    return artifact;
  };
  if (!read_large || !blob.is_file()) return read();
  const std::string stamp = file_stamp(files_.path_of(blob.digest));
  return read_large(fmt::format("{} {} {}", key, entry.checksum, stamp), read);
}

/// Retries a read that found damage, since a blob's file may have been evicted after its row was
/// read. The second read then finds that the row has gone too.
template <class Read>
auto Store::read_beside_eviction(const Read& read) {
  try {
    return read();
  } catch (const Damaged&) {
    return read();
  }
}

SharedArtifact Store::find_key(std::string_view key, const ReadLarge& read_large) {
  return read_beside_eviction([&] {
    auto row =
        index_.query("SELECT " ENTRY ", " BLOB
                     ", origin FROM entries e LEFT JOIN blobs b ON b.id = blob WHERE key = ?",
                     key);
    return row.next() ? artifact_from(row, key, read_large) : nullptr;
  });
}

SharedArtifact Store::find_request(std::string_view request, const ReadLarge& read_large) {
  return read_beside_eviction([&] {
    auto row = index_.query("SELECT " SHORTCUT ", " ENTRY ", " BLOB
                            ", origin FROM shortcuts s JOIN entries e ON e.id = entry"
                            " LEFT JOIN blobs b ON b.id = blob WHERE s.id = ?",
                            row_of_request(request));
    const auto shortcut = row.next() ? verified_shortcut(row, request) : std::nullopt;
    return shortcut ? artifact_from(row, shortcut->key, read_large) : nullptr;
  });
}

std::optional<Shortcut> Store::find_shortcut(std::string_view request) {
  return read_beside_eviction([&] {
    auto row = index_.query("SELECT " SHORTCUT ", note_checksum, " BLOB
                            " FROM shortcuts s LEFT JOIN blobs b ON b.id = note WHERE s.id = ?",
                            row_of_request(request));
    auto shortcut = row.next() ? verified_shortcut(row, request) : std::nullopt;
    if (!shortcut) return shortcut;
    const int64_t checksum = row.integer();
    shortcut->note = BlobRow(row).read(files_);
    if (checksum_of(request, shortcut->note) != checksum) {
      throw Damaged(fmt::format("the note of request {} is damaged", request));
    }
    return shortcut;
  });
}

std::optional<std::string> Store::find_failure(std::string_view request) {
  auto row = index_.query("SELECT message, checksum FROM failures WHERE request = ?", request);
  if (!row.next()) return std::nullopt;
  const std::string_view message = row.bytes();
  if (checksum_of(request, message) != row.integer()) {
    throw Damaged(fmt::format("the remembered failure of request {} is damaged", request));
  }
  return std::string(message);
}

void Store::find_kernels(const std::vector<std::string>& digests,
                         std::vector<SharedKernel>& found) {
  // While this statement is open, the others share its read lock instead of each taking one.
  auto snapshot = index_.query("SELECT count FROM kernel_totals");
  snapshot.next();
  bool met_damage = false;
  for (size_t i = 0; i < digests.size(); ++i) {
    if (found[i]) continue;
    auto row = index_.query("SELECT code, last_used, checksum FROM kernels WHERE digest = ?",
                            sqlite::Bytes{digests[i]});
    if (!row.next()) continue;
    Kernel kernel{digests[i], std::string(row.bytes()), row.integer()};
    if (checksum_of(kernel.digest, kernel.code) == row.integer()) {
      found[i] = std::make_shared<Kernel>(std::move(kernel));
    } else {
      met_damage = true;
    }
  }
  if (met_damage) throw Damaged("a kernel is damaged: its checksum does not match");
}

std::vector<DatedShortcut> Store::shortcuts(const ShortcutQuery& query) {
  constexpr std::array kConditions = {"", "AND family = ?2", "AND name = ?2", "AND key = ?2"};
  auto rows = index_.query_composed(
      fmt::format("SELECT " SHORTCUT " FROM shortcuts s WHERE owner = ?1 {} AND made < ?3"
                  " ORDER BY made DESC LIMIT ?4",
                  kConditions[query.by]),
      query.owner, query.value, query.before, query.limit);
  std::vector<DatedShortcut> found;
  while (rows.next()) {
    DatedShortcut dated = shortcut_from(rows);
    if (checksum_of(dated) == rows.integer() && query.matches(dated)) {
      found.push_back(std::move(dated));
    }
  }
  return found;
}

std::vector<Summary> Store::entries_of(uint32_t owner, std::string_view level,
                                       std::string_view after_key, size_t limit) {
  auto rows = index_.query("SELECT " ENTRY
                           " FROM shortcuts s INDEXED BY shortcuts_by_key"
                           " CROSS JOIN entries e ON e.key = s.key"
                           " WHERE owner = ?1 AND ?2 IN ('', level) AND s.key > ?3"
                           " GROUP BY s.key ORDER BY s.key LIMIT ?4",
                           owner, level, after_key, limit);
  std::vector<Summary> found;
  while (rows.next()) found.push_back(entry_from(rows).summary);
  return found;
}

std::optional<Entry> Store::entry(std::string_view key) {
  std::vector<Entry> found = entries({.key_prefix = std::string(key), .limit = 1});
  if (found.empty() || found[0].summary.key != key) return std::nullopt;
  return std::move(found[0]);
}

std::vector<Entry> Store::entries(const EntryQuery& query) {
  constexpr std::array kOrders = {"key",  "last_used", "created",
                                  "size", "hits",      "compile_microseconds"};
  const bool by_key = query.order == EntryQuery::by_key;
  // The unary plus stops SQLite from using the index on keys when every key is wanted.
  const char* key = query.key_prefix.empty() && !by_key ? "+key" : "key";
  // Only the rows that are chosen are joined. '~' sorts after every hex digit.
  auto rows = index_.query_composed(
      fmt::format("SELECT " ENTRY ", digest, stored_size FROM (SELECT id FROM entries"
                  "  WHERE {0} >= max(?1, ?2) AND {0} < ?1 || '~' AND key != ?2"
                  "  AND ?3 IN ('', level) AND (?4 = '' OR instr(target, ?4) = 1)"
                  "  ORDER BY {1} {2} LIMIT ?5)"
                  " CROSS JOIN entries e USING (id) LEFT JOIN blobs b ON b.id = blob"
                  " ORDER BY e.{1} {2}",
                  key, kOrders[query.order], by_key == query.reverse ? "DESC" : "ASC"),
      query.key_prefix, query.after_key, query.level, query.target_prefix, query.limit);
  std::vector<Entry> found;
  while (rows.next()) found.push_back(described_entry(rows));
  return found;
}

void Store::for_each_entry(EntryQuery query, const std::function<void(const Entry&)>& visit) {
  query.order = EntryQuery::by_key;
  query.reverse = false;
  query.limit = kRowsAtOnce;
  for (std::vector<Entry> page; !(page = entries(query)).empty();) {
    if (page.back().summary.key <= query.after_key) index_.throw_corrupt("keys are out of order");
    std::ranges::for_each(page, visit);
    query.after_key = page.back().summary.key;
  }
}

std::vector<Totals> Store::totals() {
  auto rows = index_.query("SELECT * FROM totals ORDER BY level, target");
  std::vector<Totals> groups;
  while (rows.next()) groups.push_back(totals_from(rows));
  return groups;
}

KernelTotals Store::kernel_totals() {
  auto row = index_.query("SELECT count, bytes FROM kernel_totals");
  return row.next() ? KernelTotals{row.integer(), row.integer()} : KernelTotals{};
}

std::optional<fs::path> Store::file_of(const Entry& entry) const {
  if (entry.size <= kLargestInline) return std::nullopt;
  return files_.path_of(entry.digest);
}

int64_t Store::bytes_without_log() {
  // Each folder of files takes a block too.
  auto files = index_.query("SELECT count + blocks = -guard, blocks + min(count, 256) FROM files");
  if (!files.next() || !files.integer()) index_.throw_corrupt("its sums do not add up");
  const int64_t pages =
      index_.integer("PRAGMA page_count") - index_.integer("PRAGMA freelist_count");
  return files.integer() * kBlockSize + pages * sqlite::kPageSize + kSharedMemory +
         size_of(damaged_file(directory_)) + size_of(log_of(damaged_file(directory_)));
}

int64_t Store::disk_bytes() {
  return bytes_without_log() + size_of(log_of(index_file(directory_)));
}

Findings Store::verify() {
  if (auto row = index_.query("PRAGMA integrity_check(1)"); row.next()) {
    const std::string_view result = row.bytes();
    if (result != "ok") index_.throw_corrupt(result.substr(result.rfind('\n') + 1));
  }
  bytes_without_log();

  Findings findings;
  for_each_entry({}, [&](const Entry& entry) {
    ++findings.entries;
    const std::string& key = entry.summary.key;
    // The checksum does not cover the size, which a hit does not need.
    SharedArtifact found;
    if (is_damaged([&] { found = find_key(key); }) ||
        (found && std::ssize(found->hlox) != entry.size)) {
      findings.damaged_keys.push_back(key);
    }
  });
  verify_shortcuts(findings);
  for (auto rows = index_.query("SELECT request FROM failures"); rows.next();) {
    findings.damaged_failures += is_damaged([&] { find_failure(rows.bytes()); });
  }
  for (auto rows = index_.query("SELECT rowid, digest, code, checksum FROM kernels");
       rows.next();) {
    const int64_t row = rows.integer();
    const std::string_view digest = rows.bytes();
    const std::string_view code = rows.bytes();
    if (checksum_of(digest, code) != rows.integer()) findings.damaged_kernels.push_back(row);
  }
  return findings;
}

void Store::verify_shortcuts(Findings& findings) {
  auto rows = index_.query(
      "SELECT s.id, request, s.key IS e.key FROM shortcuts s LEFT JOIN entries e ON e.id = entry");
  while (rows.next()) {
    const int64_t row = rows.integer();
    const std::string request(rows.bytes());
    const bool leads_to_its_entry = rows.integer() != 0;
    if (!leads_to_its_entry || row != row_of_request(request) ||
        is_damaged([&] { find_shortcut(request); })) {
      findings.damaged_shortcuts.push_back(row);
    }
  }
}

}  // namespace hlod::cache
