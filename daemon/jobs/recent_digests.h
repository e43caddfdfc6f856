// Avoids hashing a module again when the same bytes are sent repeatedly.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace hlod::daemon {

/// Remembers the latest modules with their digests. Every rank of a distributed job sends the same
/// bytes, and comparing them is many times faster than SHA-256. Thread-safe.
class RecentDigests {
 public:
  using Digest = std::function<std::string(std::string_view module)>;

  explicit RecentDigests(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// Returns `digest(module)`. Two functions count as the same if they agree on an empty module.
  std::string of(std::string_view module, const Digest& digest);

 private:
  using Name = std::pair<uint64_t, std::string>;  // A quick hash, and the digest of no bytes.

  struct Known {
    std::string module;
    std::string digest;
  };

  std::shared_ptr<const Known> find(const Name& name);
  void add(const Name& name, std::shared_ptr<const Known> known);

  const size_t most_bytes_;
  std::mutex mutex_;
  std::map<Name, std::shared_ptr<const Known>> known_;
  std::deque<decltype(known_)::iterator> by_age_;
  size_t bytes_ = 0;
};

}  // namespace hlod::daemon
