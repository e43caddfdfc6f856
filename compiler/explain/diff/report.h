// The words in which differences are told.
#pragma once

#include <string>
#include <vector>

#include "compiler/explain/diff/graph.h"

namespace hlod::why {

enum class Kind : uint8_t {
  level,
  target,
  replicas,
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
  /// What stays the same if this happens again with other values. It is empty for what is no
  /// symptom, such as an edit, or a change between sizes that are buckets already.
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
  /// For another model rather than another input: its ops come first, and it needs no remedy.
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

/// "train.py:41" or "line 12", after " at " or in brackets. Empty for an unknown place.
std::string at(Place place);
std::string in_brackets(Place place);

/// "parameter 2", or "tanh f32[4]".
std::string describe(const Node& node);

}  // namespace hlod::why
