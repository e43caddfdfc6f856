#include "cache/store/writer.h"

#include <algorithm>
#include <exception>

#include "cache/store/checksum.h"
#include "cache/store/directory.h"
#include "cache/store/schema.h"
#include "support/text.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBatchBytes = 16 << 20;
constexpr size_t kBytesOfARow = 2 << 10;

constexpr int64_t kMostFailures = 1000;
/// The limit for one entry and one user. A program whose names change on every run adds one each
/// time.
constexpr int64_t kMostShortcuts = 1000;

}  // namespace

Writer::Writer(const fs::path& directory, int64_t size_limit)
    : Writer(directory, open_index_for_writing(directory), size_limit) {}

Writer::Writer(const fs::path& directory, sqlite::Database index, int64_t size_limit)
    : Store(directory, std::move(index)), size_limit_(size_limit) {
  transaction([] {});  // Fails at once if the cache is not writable.
  settle_files();
}

void Writer::transaction(const std::function<void()>& work) {
  index_.transaction([&] {
    // If the index has been replaced, the blob files belong to the new one, and must not be
    // touched.
    if (index_.has_moved()) index_.throw_corrupt("it has been replaced");
    check_version(index_, directory_);
    work();
  });
}

void Writer::apply(const Changes& changes) {
  // Hashing and compressing need no lock.
  std::vector<Blob> blobs;
  for (const auto& [key, artifact] : changes.artifacts) blobs.emplace_back(artifact->hlox);
  for (const auto& [request, dated] : changes.shortcuts) blobs.emplace_back(dated.shortcut.note);

  if (std::ranges::any_of(blobs, &Blob::is_file)) {
    transaction([&] {
      for (const Blob& blob : blobs) {
        if (blob.is_file()) index_.run("INSERT INTO loose_files VALUES (?)", blob.digest());
      }
    });
  }

  std::exception_ptr unwritten;
  const auto placed = [&](const Blob& blob) {
    try {
      place(blob);
      return true;
    } catch (const Error&) {
      unwritten = std::current_exception();
      files_.remove_temporaries();
      return false;
    }
  };
  transaction([&] {
    auto blob = blobs.begin();
    for (const auto& [key, artifact] : changes.artifacts) {
      if (placed(*blob)) add_entry(*artifact, *blob);
      ++blob;
    }
    for (const auto& [request, dated] : changes.shortcuts) {
      if (row_of_key(dated.shortcut.key) && placed(*blob)) add_shortcut(dated, *blob);
      ++blob;
    }
    for (const auto& [request, message] : changes.failures) add_failure(request, message);
    for (const SharedKernel& kernel : changes.kernels) add_kernel(*kernel);
    for (const auto& [key, use] : changes.uses) count(key, use);
  });
  if (!changes.adds_nothing()) settle_files();
  keep_within_limit();
  if (unwritten) std::rethrow_exception(unwritten);
}

void Writer::place(const Blob& blob) {
  if (!fits(blob)) {
    fail(Fault::environment, "{} is too much for a size limit of {}: raise HLOD_CACHE_SIZE",
         size_text(static_cast<double>(blob.stored().size())),
         size_text(static_cast<double>(size_limit_)));
  }
  if (blob.is_file()) files_.write(blob);
}

/// A blob that is already stored keeps its row id, but is written again in case it was damaged.
int64_t Writer::add_blob(const Blob& blob) {
  const int64_t row = index_.integer("SELECT id FROM blobs WHERE digest = ?", blob.digest());
  if (row) {
    // The unary plus makes SQLite compare the row itself, and not trust an index that may be
    // damaged.
    index_.run("DELETE FROM blobs WHERE id = ? AND +digest = ?", row, blob.digest());
  }
  index_.run("INSERT INTO blobs VALUES (nullif(?, 0), ?, ?, ?, ?)", row, blob.digest(), blob.size(),
             blob.stored().size(), sqlite::Bytes{blob.is_file() ? "" : blob.stored()});
  return index_.last_row_added();
}

/// An entry that is already stored keeps its hits and its row id, which its shortcuts refer to.
void Writer::add_entry(const Artifact& artifact, const Blob& blob) {
  const Summary& summary = artifact.summary;
  const int64_t row = row_of_key(summary.key);
  int64_t old_blob = 0;
  int64_t hits = 0;
  if (row) {
    old_blob = index_.integer("SELECT blob FROM entries WHERE id = ?", row);
    hits = index_.integer("SELECT hits FROM entries WHERE id = ?", row);
    index_.run("DELETE FROM entries WHERE id = ? AND +key = ?", row, summary.key);
  }
  const int64_t now = timestamp();
  index_.run(
      "INSERT INTO entries VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row,
      summary.key, summary.level, summary.target, summary.replicas, summary.compile_microseconds,
      summary.argument_bytes, summary.result_bytes, summary.scratch_bytes, blob.size(),
      checksum_of(artifact), now, now, hits, add_blob(blob), artifact.origin);
  release_blob(old_blob);
}

void Writer::add_shortcut(const DatedShortcut& dated, const Blob& note) {
  const auto& [request, made, shortcut] = dated;
  const int64_t row = row_of_request(request);
  const int64_t entry = row_of_key(shortcut.key);
  remove_shortcut(row);
  index_.run("INSERT INTO shortcuts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row, request, made,
             shortcut.key, shortcut.owner, shortcut.name, shortcut.family, checksum_of(dated),
             entry, note.size() > 0 ? add_blob(note) : 0, checksum_of(request, shortcut.note));
  if (const int64_t oldest = index_.integer(
          "SELECT id FROM shortcuts WHERE key = ? AND owner = ? ORDER BY made DESC LIMIT ?, 1",
          shortcut.key, shortcut.owner, kMostShortcuts)) {
    remove_shortcut(oldest);
  }
}

void Writer::add_failure(std::string_view request, std::string_view message) {
  index_.run("REPLACE INTO failures VALUES (NULL, ?, ?, ?)", request, sqlite::Bytes{message},
             checksum_of(request, message));
  index_.run("DELETE FROM failures WHERE id <= ?", index_.last_row_added() - kMostFailures);
}

void Writer::add_kernel(const Kernel& kernel) {
  const sqlite::Bytes digest{kernel.digest};
  index_.run("DELETE FROM kernels WHERE digest = ?", digest);
  index_.run("INSERT INTO kernels VALUES (?, ?, ?, ?)", digest, kernel.last_used,
             checksum_of(kernel.digest, kernel.code), sqlite::Bytes{kernel.code});
}

void Writer::count(std::string_view key, const Use& use) {
  const int64_t row = row_of_key(key);
  index_.run(
      "UPDATE entries SET hits = hits + ?, last_used = ?, created = min(created, ?) WHERE id = ?",
      use.hits, use.last, use.first, row);
  index_.run(
      "UPDATE totals SET misses = misses + ?1, hits = totals.hits + ?2,"
      " saved_microseconds = saved_microseconds + ?2 * compile_microseconds"
      " FROM entries e WHERE id = ?3 AND totals.level = e.level AND totals.target = e.target",
      use.misses, use.hits, row);
}

int64_t Writer::row_of_key(std::string_view key) {
  return index_.integer("SELECT id FROM entries WHERE key = ?", key);
}

void Writer::remove_shortcut(int64_t row) {
  const int64_t note = index_.integer("SELECT note FROM shortcuts WHERE id = ?", row);
  index_.run("DELETE FROM shortcuts WHERE id = ?", row);
  release_blob(note);
}

void Writer::release_blob(int64_t row) {
  if (!row) return;
  index_.run(
      "DELETE FROM blobs WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM entries WHERE blob = ?1)"
      " AND NOT EXISTS (SELECT 1 FROM shortcuts WHERE note = ?1)",
      row);
}

/// Deletes the loose files that no blob uses. That is safe only after the commit that freed them,
/// and under the write lock, which anyone storing them again would need.
void Writer::settle_files() {
  if (!index_.integer("SELECT 1 FROM loose_files")) return;
  transaction([&] {
    files_.remove_temporaries();
    if (fs::exists(salvage_file(directory_))) return;  // That index may still use the files.
    auto rows = index_.query(
        "SELECT digest FROM loose_files WHERE digest NOT IN (SELECT digest FROM blobs)");
    while (rows.next()) BlobFiles::remove(files_.path_of(rows.bytes()));
    index_.run("DELETE FROM loose_files");
  });
}

void Batch::add(const SharedArtifact& artifact, const Use& use) {
  changes_.artifacts[artifact->summary.key] = artifact;
  changes_.uses[artifact->summary.key] = use;
  grow(artifact->hlox.size());
}

void Batch::add(DatedShortcut dated) {
  DatedShortcut& added = changes_.shortcuts[dated.request];
  added = std::move(dated);
  grow(added.shortcut.note.size());
}

void Batch::grow(size_t bytes) {
  bytes_ += bytes + kBytesOfARow;
  if (bytes_ >= kBatchBytes) flush();
}

void Batch::flush() {
  bytes_ = 0;
  writer_.apply(std::exchange(changes_, {}));
}

}  // namespace hlod::cache
