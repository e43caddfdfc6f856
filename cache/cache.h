#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "cache/kernel_memory.h"
#include "cache/store/writer.h"

namespace hlod::cache {

/// The Store as a daemon needs it: safe on any thread, quick to answer, and never failing.
///
/// Writes are found at once, and reach the disk from a background thread within milliseconds.
/// A store that is damaged, full or read-only costs a warning and a miss.
class Cache {
 public:
  /// Is called on any thread.
  using Warn = std::function<void(std::string_view problem)>;
  /// Says whether an entry that came from a remote cache may still be served, given its origin.
  /// Is called on any thread, for each hit on such an entry.
  using Trusts = std::function<bool(const std::string& origin)>;

  /// `size_limit` is in bytes, and 0 for none. Without `trusts`, every entry is served.
  Cache(std::filesystem::path directory, int64_t size_limit, Warn warn, Trusts trusts = {});
  /// Writes what is pending.
  ~Cache();

  // Both give null for a miss, and count a hit.
  SharedArtifact find_key(const std::string& key);
  SharedArtifact find_request(const std::string& request);

  // These count no hit.
  SharedArtifact peek_key(const std::string& key);
  std::optional<Shortcut> find_shortcut(const std::string& request);
  std::optional<std::string> find_failure(const std::string& request);
  /// Newest first, and without their notes.
  std::vector<DatedShortcut> shortcuts(const ShortcutQuery& query);
  /// The entries to which `owner` has a shortcut, in the order of their keys. No level means all.
  std::vector<Summary> entries_of(uint32_t owner, const std::string& level,
                                  const std::string& after_key, size_t limit);

  // These wait for the disk only if many megabytes are pending.
  /// Counts a miss.
  void put(SharedArtifact artifact);
  /// Lets `find_request` skip to an entry, which must have been put, from the digest of a request.
  void put_shortcut(const std::string& request, Shortcut shortcut);
  /// Remembers why a module was refused, until newer failures or a collection push it out.
  void put_failure(const std::string& request, std::string message);

  /// One for each digest, or null.
  std::vector<SharedKernel> find_kernels(const std::vector<std::string>& digests);
  /// Never waits for the disk: if that has fallen far behind, they are only kept in memory.
  void put_kernels(std::vector<Kernel> kernels);

  /// What keeps the cache from working as it should. Empty while all is well.
  std::string problem();

 private:
  template <class Read>
  auto read_store(const Read& read) -> decltype(read(std::declval<Store&>()));
  template <class Map, class Take>
  auto find_pending(Map Changes::* map, const std::string& name, const Take& take);
  std::vector<DatedShortcut> pending_shortcuts(const ShortcutQuery& query);
  SharedArtifact if_trusted(SharedArtifact artifact) const;
  SharedArtifact count_hit(SharedArtifact artifact);
  template <class Add>
  void enqueue(size_t bytes, const Add& add);

  void write_until_closed();
  void prepare();
  void write(const Changes& changes);
  bool evict_from_full_disk();
  void rebuild(const sqlite::Corrupt& corrupt);
  void salvage_entries();
  void set_problem(const std::string& problem);

  const std::filesystem::path directory_;
  const int64_t size_limit_;
  const Warn warn_;
  const Trusts trusts_;
  KernelMemory kernels_;

  // These belong to the background thread.
  std::optional<Writer> writer_;
  std::string file_system_warning_;  // About the file system.
  std::chrono::steady_clock::time_point next_full_disk_eviction_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable room_;
  std::vector<Store> idle_readers_;
  Changes queued_;
  Changes being_written_;
  size_t pending_bytes_ = 0;  // Without kernels, which must make no answer wait.
  size_t queued_kernel_bytes_ = 0;
  std::optional<sqlite::Corrupt> corrupt_;  // What a reader has met.
  std::string problem_;
  bool prepared_ = false;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace hlod::cache
