// Checksums of the cache's records. Each also covers the name that its record is looked up by, so
// that one row cannot be mistaken for another.
#pragma once

#include "cache/records.h"

namespace hlod::cache {

int64_t checksum_of(std::string_view name, std::string_view bytes);
int64_t checksum_of(const Artifact& artifact);
/// Leaves out the note, which has a checksum of its own.
int64_t checksum_of(const DatedShortcut& dated);

/// Returns the row id of a request in the table `shortcuts`.
inline int64_t row_of_request(std::string_view request) { return checksum_of({}, request); }

}  // namespace hlod::cache
