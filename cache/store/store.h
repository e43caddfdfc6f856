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

/// One entry, shortcut or kernel fails its checksum. The index around it may be sound.
struct Damaged : Error {
  explicit Damaged(const std::string& message) : Error(Fault::environment, message) {}
};

/// Reads a cache directory: artifacts by key, with their bytes addressed by content.
/// A Store is for one thread at a time. Any number of them, and of Writers, in any processes, may
/// share a directory. Every failure throws, a damaged entry included; Cache is the one that
/// forgives.
class Store {
 public:
  /// Nothing if there is no cache in `directory`.
  static std::optional<Store> open_for_reading(const std::filesystem::path& directory);

  // These verify what they read, count no hit, and give nothing for a miss.
  SharedArtifact find_key(std::string_view key);
  SharedArtifact find_request(std::string_view request);
  std::optional<Shortcut> find_shortcut(std::string_view request);
  std::optional<std::string> find_failure(std::string_view request);
  /// Fills the nulls in `found`, which has a place for each digest. If one is damaged, the others
  /// are still found before that is thrown.
  void find_kernels(const std::vector<std::string>& digests, std::vector<SharedKernel>& found);

  /// Newest first, and without their notes. Damaged ones are left out.
  std::vector<DatedShortcut> shortcuts(const ShortcutQuery& query);
  /// The entries to which `owner` has a shortcut, in the order of their keys. No level means all.
  std::vector<Summary> entries_of(uint32_t owner, std::string_view level,
                                  std::string_view after_key, size_t limit);

  std::optional<Entry> entry(std::string_view key);
  std::vector<Entry> entries(const EntryQuery& query = {});
  /// Visits in the order of the keys, a few at a time, so that no writer is held up.
  void for_each_entry(EntryQuery query, const std::function<void(const Entry&)>& visit);
  std::vector<Totals> totals();
  KernelTotals kernel_totals();
  /// The room that the index and the blobs take.
  int64_t disk_bytes();
  /// Whether a Writer with this limit, which is 0 for none, would evict.
  bool exceeds(int64_t size_limit);
  /// Reads everything. Throws sqlite::Corrupt if the index itself is unsound.
  Findings verify();
  /// Nothing for an executable that is inline.
  std::optional<std::filesystem::path> file_of(const Entry& entry) const;

  /// Whether the index has been deleted or replaced since it was opened.
  bool has_moved() const { return index_.has_moved(); }

 protected:
  Store(const std::filesystem::path& directory, sqlite::Database index)
      : directory_(directory), files_(directory), index_(std::move(index)) {}

  /// What `disk_bytes` will be once the log has been folded into the index.
  int64_t bytes_without_log();

  std::filesystem::path directory_;
  BlobFiles files_;
  sqlite::Database index_;

 private:
  void verify_shortcuts(Findings& findings);
  SharedArtifact artifact_from(sqlite::Rows& row, std::string_view key) const;
  template <class Read>
  auto read_beside_eviction(const Read& read);
};

}  // namespace hlod::cache
