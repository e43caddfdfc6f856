// The records that a cache keeps besides its artifacts. Times are microseconds since 1970.
//
// A "key" is the digest of a canonical module and its options, and an "entry" is the artifact
// stored under a key. A "request" is the digest of one user's exact module bytes and options.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cache/artifact.h"

namespace hlod::cache {

/// Returns the current time. Within one process, each call returns a later time than the last.
int64_t timestamp();

/// Leads from a request straight to its entry, so that a repeated request need not be parsed, as in
/// ccache's direct mode. It is removed with its entry.
struct Shortcut {
  std::string key;
  uint32_t owner = 0;
  std::string name;
  std::string family;
  std::string note;  ///< A serialized why::Note, or the note of an alias. It may be large.

  bool operator==(const Shortcut&) const = default;
};

struct DatedShortcut {
  std::string request;
  int64_t made = 0;
  Shortcut shortcut;
};

/// Selects one user's newest shortcuts.
struct ShortcutQuery {
  enum By { any, family, name, key };

  uint32_t owner = 0;
  By by = any;
  std::string value;
  size_t limit = 1;
  int64_t before = INT64_MAX;  ///< Only those made earlier.

  bool matches(const DatedShortcut& dated) const;
};

/// An artifact's row in the index.
struct Entry {
  Summary summary;
  int64_t size = 0;
  int64_t checksum = 0;
  int64_t created = 0;
  int64_t last_used = 0;
  int64_t hits = 0;
  std::string digest;
  int64_t stored_size = 0;  ///< After compression.
};

/// Selects entries. An empty string matches all.
struct EntryQuery {
  enum Order { by_key, last_used, created, size, hits, compile_time };

  std::string key_prefix;
  std::string after_key;
  std::string level;
  std::string target_prefix;
  Order order = by_key;  ///< Keys sort in ascending order, and the others descending.
  bool reverse = false;
  int64_t limit = INT64_MAX;
};

/// Sums for one level and target.
struct Totals {
  std::string level;
  std::string target;
  int64_t entries = 0;
  int64_t bytes = 0;
  // These include entries that have since been removed.
  int64_t misses = 0;
  int64_t hits = 0;
  int64_t saved_microseconds = 0;
};

/// The machine code of one generated kernel, which any module may reuse.
struct Kernel {
  std::string digest;  ///< It covers everything that shaped the code.
  std::string code;
  int64_t last_used = 0;
};

using SharedKernel = std::shared_ptr<const Kernel>;

struct KernelTotals {
  int64_t count = 0;
  int64_t bytes = 0;
};

/// The damage that Store::verify found.
struct Findings {
  int64_t entries = 0;
  std::vector<std::string> damaged_keys;
  std::vector<int64_t> damaged_shortcuts;  ///< Their rows.
  int64_t damaged_failures = 0;
  std::vector<int64_t> damaged_kernels;  ///< Their rows.

  bool is_clean() const {
    return damaged_keys.empty() && damaged_shortcuts.empty() && damaged_failures == 0 &&
           damaged_kernels.empty();
  }
};

/// How an entry has been used since the last write.
struct Use {
  int64_t misses = 0;
  int64_t hits = 0;
  int64_t last = 0;
  int64_t first = INT64_MAX;  ///< The time of creation, if that was before this write.
};

/// A batch of writes, which Writer::apply makes in one transaction.
struct Changes {
  std::map<std::string, SharedArtifact> artifacts;  ///< By key.
  std::map<std::string, DatedShortcut> shortcuts;   ///< By request. Dropped if there is no entry.
  std::map<std::string, std::string> failures;      ///< From a request to its message.
  std::map<std::string, Use> uses;                  ///< By key.
  std::vector<SharedKernel> kernels;

  bool adds_nothing() const {
    return artifacts.empty() && shortcuts.empty() && failures.empty() && kernels.empty();
  }
  bool empty() const { return adds_nothing() && uses.empty(); }
};

}  // namespace hlod::cache
