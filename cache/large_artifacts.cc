#include "cache/large_artifacts.h"

#include <algorithm>

#include "support/blocking.h"

namespace hlod::cache {
namespace {

constexpr std::chrono::seconds kKeptFor{10};
constexpr size_t kMostKept = 32;  // Each takes a descriptor.
/// The latest is kept even if it is larger than this.
constexpr size_t kMostKeptBytes = 256 << 20;

}  // namespace

SharedArtifact LargeArtifacts::find(const std::string& version,
                                    const std::function<SharedArtifact()>& read) {
  if (SharedArtifact kept = find_kept(version)) return kept;
  about_to_block();
  const std::lock_guard lock(reading_[std::hash<std::string>()(version) % reading_.size()]);
  if (SharedArtifact kept = find_kept(version)) return kept;
  SharedArtifact artifact = read();
  keep(version, artifact);
  return artifact;
}

SharedArtifact LargeArtifacts::find_kept(const std::string& version) {
  const std::shared_lock lock(mutex_);
  const auto found = kept_.find(version);
  if (found == kept_.end()) return nullptr;
  found->second.last_used = Clock::now();
  return found->second.artifact;
}

void LargeArtifacts::keep(const std::string& version, const SharedArtifact& artifact) {
  std::vector<SharedArtifact> released;  // Freeing their pages is slow, so it follows the unlock.
  const std::lock_guard lock(mutex_);
  size_t bytes = artifact->hlox.size();
  for (const auto& [_, kept] : kept_) bytes += kept.artifact->hlox.size();
  while (!kept_.empty() && (kept_.size() >= kMostKept || bytes > kMostKeptBytes)) {
    const auto oldest = std::ranges::min_element(
        kept_, {}, [](const auto& each) { return each.second.last_used.load(); });
    bytes -= released.emplace_back(oldest->second.artifact)->hlox.size();
    kept_.erase(oldest);
  }
  kept_.try_emplace(version, artifact, Clock::now());
}

void LargeArtifacts::release_unused() {
  std::vector<SharedArtifact> released;
  const std::lock_guard lock(mutex_);
  std::erase_if(kept_, [&, long_ago = Clock::now() - kKeptFor](const auto& each) {
    const bool is_unused = each.second.last_used.load() < long_ago;
    if (is_unused) released.push_back(each.second.artifact);
    return is_unused;
  });
}

}  // namespace hlod::cache
