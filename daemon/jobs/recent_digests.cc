#include "daemon/jobs/recent_digests.h"

#include <xxhash.h>

namespace hlod::daemon {
namespace {

constexpr size_t kSmallestRecent = 4 << 10;

}  // namespace

std::string RecentDigests::of(std::string_view module, const Digest& digest) {
  if (module.size() < kSmallestRecent || module.size() > most_bytes_ / 4) return digest(module);
  const Name name(XXH3_64bits(module.data(), module.size()), digest({}));
  if (const auto known = find(name); known && known->module == module) return known->digest;
  const auto fresh = std::make_shared<const Known>(Known{std::string(module), digest(module)});
  add(name, fresh);
  return fresh->digest;
}

std::shared_ptr<const RecentDigests::Known> RecentDigests::find(const Name& name) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(name);
  return found == known_.end() ? nullptr : found->second;
}

void RecentDigests::add(const Name& name, std::shared_ptr<const Known> known) {
  const std::lock_guard lock(mutex_);
  const auto [added, is_new] = known_.emplace(name, std::move(known));
  if (!is_new) return;
  by_age_.push_back(added);
  bytes_ += added->second->module.size();
  for (; bytes_ > most_bytes_; by_age_.pop_front()) {
    bytes_ -= by_age_.front()->second->module.size();
    known_.erase(by_age_.front());
  }
}

}  // namespace hlod::daemon
