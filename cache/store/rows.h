// Converts the rows of the index into records.
#pragma once

#include "cache/records.h"
#include "cache/store/blobs.h"
#include "cache/store/sqlite.h"

// The columns that entry_from, shortcut_from and BlobRow take.
#define ENTRY                                                              \
  "e.key, level, target, replicas, compile_microseconds, argument_bytes, " \
  "result_bytes, scratch_bytes, e.size, e.checksum, created, last_used, hits"
#define SHORTCUT "request, made, s.key, owner, name, family, s.checksum"
#define BLOB "digest, b.size, stored_size, bytes"

namespace hlod::cache {

/// Takes the columns of `entries` from `key` to `hits`.
inline Entry entry_from(sqlite::Rows& row) {
  return {.summary = {.key = std::string(row.bytes()),
                      .level = std::string(row.bytes()),
                      .target = std::string(row.bytes()),
                      .replicas = row.integer(),
                      .compile_microseconds = row.integer(),
                      .argument_bytes = row.integer(),
                      .result_bytes = row.integer(),
                      .scratch_bytes = row.integer()},
          .size = row.integer(),
          .checksum = row.integer(),
          .created = row.integer(),
          .last_used = row.integer(),
          .hits = row.integer()};
}

/// Takes the columns of `shortcuts` from `request` to `family`.
inline DatedShortcut shortcut_from(sqlite::Rows& row) {
  return {.request = std::string(row.bytes()),
          .made = row.integer(),
          .shortcut = {.key = std::string(row.bytes()),
                       .owner = static_cast<uint32_t>(row.integer()),
                       .name = std::string(row.bytes()),
                       .family = std::string(row.bytes())}};
}

/// The columns of `blobs` from `digest` on. It lasts until the next row is read.
struct BlobRow {
  explicit BlobRow(sqlite::Rows& row)
      : digest(row.bytes()), size(row.integer()), stored_size(row.integer()), bytes(row.bytes()) {}

  bool is_file() const { return size > kLargestInline; }
  /// The caller must verify what this returns.
  std::string read(const BlobFiles& files) const {
    return expand(is_file() ? files.read(digest) : std::string(bytes), size);
  }

  std::string_view digest;
  int64_t size;
  int64_t stored_size;
  std::string_view bytes;
};

inline Totals totals_from(sqlite::Rows& row) {
  return {.level = std::string(row.bytes()),
          .target = std::string(row.bytes()),
          .entries = row.integer(),
          .bytes = row.integer(),
          .misses = row.integer(),
          .hits = row.integer(),
          .saved_microseconds = row.integer()};
}

}  // namespace hlod::cache
