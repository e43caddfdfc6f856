// Finds the earlier modules that are most like a given one, by comparing their sketches (see
// proto/why.proto).
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/records.h"
#include "proto/why_note.h"

namespace hlod::why {

/// Ranks one user's shortcuts by similarity to a subject. Those with the subject's own key are left
/// out.
class Ranking {
 public:
  /// Both must outlive the ranking.
  Ranking(const Subject& subject, const Sketch& sketch) : subject_(subject), sketch_(sketch) {}

  /// `source` is a Cache or a Store.
  template <class Source>
  void consider(Source& source, const cache::ShortcutQuery& query) {
    for (const cache::DatedShortcut& dated : source.shortcuts(query)) {
      if (!wants(dated.shortcut)) continue;
      if (auto shortcut = source.find_shortcut(dated.request)) add(std::move(*shortcut));
    }
  }

  void consider(const cache::Shortcut& shortcut) {
    if (wants(shortcut)) add(shortcut);
  }

  bool empty() const { return candidates_.empty(); }
  /// Returns the nearest first. A tie goes to the one that was considered first.
  std::vector<Subject> nearest(size_t count) &&;

 private:
  bool wants(const cache::Shortcut& shortcut) const;
  void add(cache::Shortcut shortcut);

  const Subject& subject_;
  const Sketch& sketch_;
  std::vector<std::pair<double, Subject>> candidates_;  ///< With their distances.
  std::set<std::string> keys_;
  size_t bytes_read_ = 0;
};

Subject subject_from(cache::Shortcut shortcut);

}  // namespace hlod::why
