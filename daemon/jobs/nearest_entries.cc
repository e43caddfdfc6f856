#include "daemon/jobs/nearest_entries.h"

#include <algorithm>

#include "cache/nearest.h"

namespace hlod::daemon {
namespace {

using Query = cache::ShortcutQuery;

constexpr size_t kFew = 6;
constexpr size_t kLargestKeptNote = 4 << 10;
constexpr size_t kMostKeptFamilies = 256;
/// A family is read from the cache again after this time, to see other processes' changes.
constexpr std::chrono::seconds kFamilyLasts{10};

bool is_small(const cache::Shortcut& shortcut) { return shortcut.note.size() <= kLargestKeptNote; }

}  // namespace

std::string NearestEntries::find(const cache::Shortcut& missed) {
  const std::optional<why::Note> note = why::read_note(missed.note);
  if (!note) return {};
  const why::Sketch& sketch = note->sketch();
  if (sketch.level() == name(Level::eager) && sketch.work() <= 1) return {};

  const why::Subject subject = why::subject_from({.name = missed.name, .family = missed.family});
  why::Ranking ranking(subject, sketch);
  if (is_small(missed)) {
    for (const auto& member : family_of(missed)) ranking.consider(*member);
  } else {
    ranking.consider(cache_, {missed.owner, Query::family, missed.family, kFew});
  }
  if (ranking.empty()) ranking.consider(cache_, {missed.owner, Query::name, missed.name, kFew});
  return ranking.empty() ? "" : std::move(ranking).nearest(1).front().SerializeAsString();
}

void NearestEntries::add(const cache::Shortcut& shortcut) {
  const std::lock_guard lock(mutex_);
  const auto kept = families_.find({shortcut.owner, shortcut.family});
  if (kept == families_.end()) return;
  if (!is_small(shortcut)) {
    families_.erase(kept);
    return;
  }
  Members& members = kept->second.members;
  if (members.size() == kFew) members.pop_back();
  members.insert(members.begin(), std::make_shared<cache::Shortcut>(shortcut));
}

NearestEntries::Members NearestEntries::family_of(const cache::Shortcut& missed) {
  const std::pair name(missed.owner, missed.family);
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  const auto kept = families_.find(name);
  if (kept != families_.end() && now - kept->second.read < kFamilyLasts)
    return kept->second.members;
  lock.unlock();

  Members members;
  for (const auto& dated : cache_.shortcuts({missed.owner, Query::family, missed.family, kFew})) {
    if (auto shortcut = cache_.find_shortcut(dated.request)) {
      members.push_back(std::make_shared<cache::Shortcut>(std::move(*shortcut)));
    }
  }
  if (std::ranges::all_of(members, [](const auto& member) { return is_small(*member); })) {
    lock.lock();
    if (families_.size() == kMostKeptFamilies) families_.clear();
    families_[name] = {members, now};
  }
  return members;
}

}  // namespace hlod::daemon
