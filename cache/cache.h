// The local cache, as the daemon uses it. See docs/cache.md, and records.h for the terms.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "cache/alarm.h"
#include "cache/hit_log.h"
#include "cache/kernel_memory.h"
#include "cache/large_artifacts.h"
#include "cache/store/writer.h"

namespace hlod::cache {

/// Wraps the Store so that it is thread-safe, never blocks on a write, and never throws.
///
/// A write is visible to readers at once, and a background thread puts it on disk within
/// milliseconds. If the store is damaged, full or read-only, the result is a warning and a miss.
/// A hit on an entry that has been written takes no lock that a write or a miss holds.
class Cache {
 public:
  /// Reports a problem. It may be called on any thread.
  using Warn = std::function<void(std::string_view problem)>;
  /// Decides from its origin whether an entry from a remote cache may still be served. It is called
  /// for each hit on such an entry, on any thread.
  using Trusts = std::function<bool(const std::string& origin)>;

  /// `size_limit` is in bytes, and 0 means no limit. Without `trusts`, every entry is served.
  Cache(std::filesystem::path directory, int64_t size_limit, Warn warn, Trusts trusts = {});
  /// Finishes the pending writes.
  ~Cache();

  // These return null for a miss. If they find the entry, they count a hit.
  SharedArtifact find_key(const std::string& key);
  SharedArtifact find_request(const std::string& request);

  // These do not count as hits.
  SharedArtifact peek_key(const std::string& key);
  std::optional<Shortcut> find_shortcut(const std::string& request);
  std::optional<std::string> find_failure(const std::string& request);
  /// Returns the newest first, and leaves out their notes.
  std::vector<DatedShortcut> shortcuts(const ShortcutQuery& query);
  /// Returns the entries to which `owner` has a shortcut, sorted by key. An empty level matches
  /// all.
  std::vector<Summary> entries_of(uint32_t owner, const std::string& level,
                                  const std::string& after_key, size_t limit);

  // These wait for the disk only if many megabytes are pending.
  /// Stores an executable, and counts a miss.
  void put(SharedArtifact artifact);
  /// Lets `find_request` go straight from a request's digest to an entry, which must have been put.
  void put_shortcut(const std::string& request, Shortcut shortcut);
  /// Remembers why a module was refused, until newer failures or `hlocache gc` remove it.
  void put_failure(const std::string& request, std::string message);

  /// Returns one kernel for each digest, with null for those that are not stored.
  std::vector<SharedKernel> find_kernels(const std::vector<std::string>& digests);
  /// Never waits for the disk. If many writes are pending, the kernels are kept only in memory.
  void put_kernels(std::vector<Kernel> kernels);

  /// Describes what is wrong with the cache, or returns "" if it works.
  std::string problem();

  /// Call this about once a second. It frees the memory of executables that are out of demand.
  void release_unused() { large_artifacts_.release_unused(); }

 private:
  std::unique_ptr<Store> take_reader();
  void keep_reader(std::unique_ptr<Store> store);
  void close_readers();
  template <class Read>
  auto read_store(const Read& read) -> decltype(read(std::declval<Store&>()));
  template <class Map, class Take>
  auto find_pending(Map Changes::* map, const std::string& name, const Take& take);
  std::atomic<uint64_t>& last_batch_of(const std::string& name);
  std::vector<DatedShortcut> pending_shortcuts(const ShortcutQuery& query);
  SharedArtifact if_trusted(SharedArtifact artifact) const;
  SharedArtifact count_hit(SharedArtifact artifact);
  template <class Add>
  void enqueue(const std::string& name, size_t bytes, const Add& add);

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
  LargeArtifacts large_artifacts_;
  const Store::ReadLarge read_large_ = std::bind_front(&LargeArtifacts::find, &large_artifacts_);

  std::array<std::atomic<Store*>, 4> idle_readers_{};
  HitLog hits_;
  Alarm work_;
  std::atomic<std::chrono::milliseconds> rest_after_hits_;
  // For each hash of a name, the last batch of changes that had such a name. If that has been
  // written, a reader need not look among the pending changes.
  std::array<std::atomic<uint64_t>, 1024> last_batches_{};
  std::atomic<uint64_t> written_batch_ = 0;

  // Only the background thread uses these.
  std::optional<Writer> writer_;
  std::string file_system_warning_;
  std::chrono::steady_clock::time_point next_full_disk_eviction_;

  std::mutex mutex_;
  std::condition_variable room_;
  uint64_t queued_batch_ = 1;
  Changes queued_;
  Changes being_written_;
  size_t pending_bytes_ = 0;  // Kernels are not counted, since they must never delay an answer.
  size_t queued_kernel_bytes_ = 0;
  std::optional<sqlite::Corrupt> corrupt_;  // Set by a reader, for the background thread to repair.
  std::string problem_;
  bool prepared_ = false;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace hlod::cache
