// Reads records from the columns of a row, whether a query or the salvage of a page gave it.
#pragma once

#include "cache/records.h"
#include "cache/store/blobs.h"

namespace hlod::cache {

/// Takes the columns of `entries` from `key` to `hits`.
template <class Row>
Entry entry_from(Row& row) {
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
template <class Row>
DatedShortcut shortcut_from(Row& row) {
  return {.request = std::string(row.bytes()),
          .made = row.integer(),
          .shortcut = {.key = std::string(row.bytes()),
                       .owner = static_cast<uint32_t>(row.integer()),
                       .name = std::string(row.bytes()),
                       .family = std::string(row.bytes())}};
}

/// Takes the columns of `blobs` from `digest` on, and gives bytes that are yet to be verified.
template <class Row>
std::string blob_from(Row& row, const BlobFiles& files) {
  const std::string_view digest = row.bytes();
  const int64_t size = row.integer();
  row.integer();
  const std::string_view bytes = row.bytes();
  return expand(size > kLargestInline ? files.read(digest) : std::string(bytes), size);
}

template <class Row>
Totals totals_from(Row& row) {
  return {.level = std::string(row.bytes()),
          .target = std::string(row.bytes()),
          .entries = row.integer(),
          .bytes = row.integer(),
          .misses = row.integer(),
          .hits = row.integer(),
          .saved_microseconds = row.integer()};
}

}  // namespace hlod::cache
