// The findings of a comparison, and helpers for wording them.
#pragma once

#include <string>
#include <vector>

#include "compiler/explain/diff/graph.h"

namespace hlod::why {

enum class Kind : uint8_t {
  level,
  target,
  replicas,
  fixed,
  compiler,
  shape,
  type,
  constant,
  loop,
  attribute,
  op,
  growth,
  wiring
};

/// One cause of a miss.
struct Finding {
  Kind kind;
  std::string text;
  std::string was;
  std::string now;
  Place place;
  /// Stays the same if this cause recurs with other values, so that a client can count the repeats.
  /// It is empty for a cause that is unlikely to recur, such as an edit, or a change between sizes
  /// that are already buckets.
  std::string recurrence_key;
};

/// The first findings, and a count of the others.
class Report {
 public:
  /// Calls `make` only if there is room.
  template <class Make>
  void add(Make make) {
    if (findings.size() < kRoom) return findings.push_back(make());
    ++more;
  }

  int count() const { return static_cast<int>(findings.size()) + more; }
  /// Call this if the model itself changed, and not just its input. It lists the changed ops first,
  /// and drops the remedies.
  void blame_edits();
  void write(Explanation& explanation) const;

  std::vector<Finding> findings;
  int more = 0;
  int consequences = 0;
  bool needs_remedy = true;

 private:
  static constexpr size_t kRoom = 20;
};

std::string_view remedy(Kind kind);

/// These return " at train.py:41" and " (train.py:41)", or "" for an unknown place.
std::string at(Place place);
std::string in_brackets(Place place);

/// Returns text such as "parameter 2" or "tanh f32[4]".
std::string describe(const Node& node);

}  // namespace hlod::why
