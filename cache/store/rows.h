// Converts the rows of the index into records.
#pragma once

#include "cache/records.h"
#include "cache/store/blobs.h"
#include "cache/store/sqlite.h"

// The columns that entry_from, shortcut_from and blob_from take.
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

/// Takes the columns of `blobs` from `digest` on. The caller must verify the bytes that this
/// returns.
inline std::string blob_from(sqlite::Rows& row, const BlobFiles& files) {
  const std::string_view digest = row.bytes();
  const int64_t size = row.integer();
  row.integer();
  const std::string_view bytes = row.bytes();
  return expand(size > kLargestInline ? files.read(digest) : std::string(bytes), size);
}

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
