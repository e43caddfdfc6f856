// Read access to a cache directory.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/records.h"
#include "cache/store/blobs.h"
#include "cache/store/sqlite.h"

namespace hlod::cache {

/// Thrown when one entry, shortcut or kernel fails its checksum. The rest of the index may be
/// intact.
struct Damaged : Error {
  explicit Damaged(const std::string& message) : Error(Fault::environment, message) {}
};

/// Reads the index and the blobs of a cache directory.
///
/// A Store is for one thread at a time, but any number of Stores and Writers, in any processes, may
/// share a directory. Every failure throws, even a single damaged entry. It is Cache that turns
/// failures into misses.
class Store {
 public:
  /// Stands between a search and an executable that is a file, so that it can be read once. The
  /// `version` changes whenever the entry or its file does.
  using ReadLarge = std::function<SharedArtifact(const std::string& version,
                                                 const std::function<SharedArtifact()>& read)>;

  /// Returns nothing if there is no cache in `directory`.
  static std::optional<Store> open_for_reading(const std::filesystem::path& directory);

  // These verify what they read, and return nothing for a miss. They do not count hits.
  SharedArtifact find_key(std::string_view key, const ReadLarge& read_large = {});
  SharedArtifact find_request(std::string_view request, const ReadLarge& read_large = {});
  std::optional<Shortcut> find_shortcut(std::string_view request);
  std::optional<std::string> find_failure(std::string_view request);
  /// Looks up the digests whose place in `found` is null. If one kernel is damaged, it finds the
  /// others before it throws.
  void find_kernels(const std::vector<std::string>& digests, std::vector<SharedKernel>& found);

  /// Returns the newest first, without their notes. Damaged shortcuts are left out.
  std::vector<DatedShortcut> shortcuts(const ShortcutQuery& query);
  /// Returns the entries to which `owner` has a shortcut, sorted by key. An empty level matches
  /// all.
  std::vector<Summary> entries_of(uint32_t owner, std::string_view level,
                                  std::string_view after_key, size_t limit);

  std::optional<Entry> entry(std::string_view key);
  std::vector<Entry> entries(const EntryQuery& query = {});
  /// Visits the entries in key order. It reads them in small batches, so that it delays no writer.
  void for_each_entry(EntryQuery query, const std::function<void(const Entry&)>& visit);
  std::vector<Totals> totals();
  KernelTotals kernel_totals();
  /// Returns the disk space that the index and the blobs use.
  int64_t disk_bytes();
  /// Whether a Writer with this limit, which is 0 for none, would evict.
  bool exceeds(int64_t size_limit);
  /// Reads and checks every record. Throws sqlite::Corrupt if the index itself is damaged.
  Findings verify();
  /// Returns nothing for an executable that is stored in the index.
  std::optional<std::filesystem::path> file_of(const Entry& entry) const;

  /// Whether the index has been deleted or replaced since it was opened.
  bool has_moved() const { return index_.has_moved(); }

 protected:
  Store(const std::filesystem::path& directory, sqlite::Database index)
      : directory_(directory), files_(directory), index_(std::move(index)) {}

  /// Returns what `disk_bytes` will be once the log has been checkpointed.
  int64_t bytes_without_log();

  std::filesystem::path directory_;
  BlobFiles files_;
  sqlite::Database index_;

 private:
  void verify_shortcuts(Findings& findings);
  SharedArtifact artifact_from(sqlite::Rows& row, std::string_view key,
                               const ReadLarge& read_large) const;
  template <class Read>
  auto read_beside_eviction(const Read& read);
};

}  // namespace hlod::cache
