// Write access to a cache directory. The functions that remove things are in eviction.cc.
#pragma once

#include <functional>

#include "cache/store/store.h"

namespace hlod::cache {

/// A Store that can also change the directory. Each entry is added or removed atomically, even if
/// the process dies.
class Writer : public Store {
 public:
  /// Creates the cache if there is none. `size_limit` is in bytes, and 0 means no limit.
  explicit Writer(const std::filesystem::path& directory, int64_t size_limit = 0);

  /// Makes the changes, and then evicts down to the size limit. Storing an artifact again repairs
  /// it. If one artifact cannot be stored, this makes the other changes before it throws.
  void apply(const Changes& changes);

  // These free the disk space, and return how many entries they removed.
  int64_t remove(const std::vector<std::string>& keys);
  /// Evicts the least recently used entries and kernels, if the cache is over its limit.
  int64_t keep_within_limit();
  /// Removes both entries and kernels.
  int64_t remove_unused_since(int64_t time);

  /// Removes remembered failures, any damaged index that was set aside, and files that nothing
  /// uses.
  void collect();
  /// Removes the blob files that the index does not list. This is fast if there are none.
  void remove_stray_files();
  /// Removes the records that `verify` found damaged. The index itself must be intact.
  void repair(const Findings& findings);
  /// Carries over the hit and miss counts of an earlier index.
  void raise_counts_to(const std::vector<Totals>& groups);

 protected:
  Writer(const std::filesystem::path& directory, sqlite::Database index, int64_t size_limit);

 private:
  void transaction(const std::function<void()>& work);

  bool fits(const Blob& blob) const;
  void place(const Blob& blob);
  int64_t add_blob(const Blob& blob);
  void add_entry(const Artifact& artifact, const Blob& blob);
  void add_shortcut(const DatedShortcut& dated, const Blob& note);
  void add_failure(std::string_view request, std::string_view message);
  void add_kernel(const Kernel& kernel);
  void count(std::string_view key, const Use& use);

  int64_t row_of_key(std::string_view key);
  /// Calls `remove_one` within transactions until it returns false. Returns how many entries were
  /// removed.
  int64_t remove_each(const std::function<bool()>& remove_one);
  /// Removes the entry or kernel that was used longest ago, if that was before `time`.
  bool remove_stalest(int64_t time);
  void remove_entry(int64_t row);
  void remove_shortcut(int64_t row);
  void release_blob(int64_t row);
  void forget_failures();
  void settle_files();
  void remove_unlisted(const std::vector<std::filesystem::path>& files);

  int64_t size_limit_;
  int64_t entries_removed_ = 0;
};

/// Applies a long run of additions in transactions of a moderate size.
class Batch {
 public:
  explicit Batch(Writer& writer) : writer_(writer) {}

  void add(const SharedArtifact& artifact, const Use& use);
  void add(DatedShortcut dated);
  void flush();

 private:
  void grow(size_t bytes);

  Writer& writer_;
  Changes changes_;
  size_t bytes_ = 0;
};

}  // namespace hlod::cache
