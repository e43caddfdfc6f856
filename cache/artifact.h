// The unit that the cache stores: an executable, with a summary of it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "support/shared_bytes.h"

namespace hlod::cache {

/// What is known of an executable without opening it.
struct Summary {
  std::string key;
  std::string level;
  std::string target;
  int64_t replicas = 1;
  int64_t compile_microseconds = 0;
  int64_t argument_bytes = 0;
  int64_t result_bytes = 0;
  int64_t scratch_bytes = 0;

  bool operator==(const Summary&) const = default;
};

/// The Artifact::origin of an entry from a remote cache whose signatures were not checked.
inline constexpr std::string_view kUnsignedOrigin = "unsigned";

/// The result of one compile.
struct Artifact {
  Summary summary;
  SharedBytes hlox;
  /// For an entry from a remote cache, this is the public key that signed it, in hex, or
  /// kUnsignedOrigin. It is empty for an entry that was compiled here or in the fleet, or imported.
  std::string origin;

  bool operator==(const Artifact&) const = default;
};

using SharedArtifact = std::shared_ptr<const Artifact>;

/// A larger executable is handed to clients as a sealed file. A smaller one is cheaper to copy.
inline constexpr size_t kLargestCopied = 64 << 10;

inline SharedBytes share(std::string hlox) {
  return hlox.size() > kLargestCopied ? SharedBytes::sealed(std::move(hlox)) : std::move(hlox);
}

}  // namespace hlod::cache
