#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace hlod::daemon {

/// The last modules, each with its digest. Every rank of a job sends the same bytes, and comparing
/// them is many times quicker than SHA-256. Safe on any thread.
class RecentDigests {
 public:
  using Digest = std::function<std::string(std::string_view module)>;

  explicit RecentDigests(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// What `digest` gives for `module`. What it gives for no bytes must tell it from all others.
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
