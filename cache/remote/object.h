#pragma once

#include <string>
#include <string_view>

#include "cache/artifact.h"
#include "cache/remote/keys.h"

/// An artifact as a remote holds it: lines of "name value", an empty line, and the payload.
///
///     hlod-remote 1
///     key, level, target and the rest of the summary
///     size       of the artifact
///     encoding   of the payload: "zstd" or "none"
///     digest     SHA-256 of the payload
///     checksum   SHA-256 of the lines up to and with the digest
///     signature  of those same lines, or nothing
///
/// So nothing is decompressed before it has been vouched for.
namespace hlod::cache::remote {

inline constexpr uint64_t kMostArtifactBytes = uint64_t{2} << 30;

/// The name includes the format's version, so that releases do not overwrite each other's objects.
std::string object_name(const std::string& key);

/// Throws RemoteError if `bytes` is more than any valid object has.
void check_object_size(uint64_t bytes);

std::string pack(const Artifact& artifact, const Keys& keys);

/// Throws RemoteError unless `object` is intact, is for `key`, and is signed as `keys` requires.
/// The artifact's origin is the key that signed it, and is empty if `keys` has none.
Artifact unpack(std::string_view object, const std::string& key, const Keys& keys);

}  // namespace hlod::cache::remote
