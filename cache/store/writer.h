#pragma once

#include <functional>

#include "cache/store/store.h"

namespace hlod::cache {

/// A Store that also changes the directory. Each entry comes and goes as a whole, even if the
/// process dies.
class Writer : public Store {
 public:
  /// Makes the cache if there is none. `size_limit` is in bytes, and 0 for none.
  explicit Writer(const std::filesystem::path& directory, int64_t size_limit = 0);

  /// Storing an artifact again repairs it. If one cannot be kept, the other changes are still made
  /// before that is thrown. It ends within the size limit.
  void apply(const Changes& changes);

  // These give the space back, and return how many entries went.
  int64_t remove(const std::vector<std::string>& keys);
  /// Evicts the least recently used entries and kernels, if it must.
  int64_t keep_within_limit();
  /// Entries and kernels alike.
  int64_t remove_unused_since(int64_t time);

  /// Removes all that is no part of an entry: failures, a damaged index, and leftovers.
  void collect();
  /// Removes the files of entries that were lost with an index. Is quick if there are none.
  void remove_stray_files();
  /// Removes what `verify` found damaged in a sound index.
  void repair(const Findings& findings);
  /// Carries over the lifetime counts of an earlier index.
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
  /// Calls `remove_one`, under the lock, until it gives false. Returns how many entries went.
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
