#include "cache/store/checksum.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace hlod::cache {

int64_t checksum_of(std::string_view name, std::string_view bytes) {
  const uint64_t seed = XXH3_64bits(name.data(), name.size());
  return static_cast<int64_t>(XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed));
}

int64_t checksum_of(const Artifact& artifact) {
  const Summary& summary = artifact.summary;
  // An empty origin adds nothing, so entries of version 2 keep their checksums.
  return checksum_of(
      fmt::format("{} {} {} {} {} {} {} {}{}{}", summary.key, summary.level, summary.target,
                  summary.replicas, summary.compile_microseconds, summary.argument_bytes,
                  summary.result_bytes, summary.scratch_bytes, artifact.origin.empty() ? "" : " ",
                  artifact.origin),
      artifact.hlox);
}

int64_t checksum_of(const DatedShortcut& dated) {
  const Shortcut& shortcut = dated.shortcut;
  return checksum_of(dated.request, fmt::format("{} {} {} {} {}", shortcut.key, shortcut.owner,
                                                dated.made, shortcut.family, shortcut.name));
}

}  // namespace hlod::cache
