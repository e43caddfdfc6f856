#include "compiler/explain/diff/match.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace hlod::why {
namespace {

using Hashes = std::vector<uint64_t>;

/// Returns a function that gives each node a signature: the hash of `label` over the node and all
/// that it depends on.
template <class Label>
auto deep(Label label) {
  return [label](const Graph& graph) {
    Hashes hashes(graph.size());
    for (Id id = 0; id < graph.size(); ++id) {
      uint64_t hash = label(graph[id]);
      for (const Id operand : graph[id].operands) hash = mix(hash, hashes[operand]);
      hashes[id] = hash;
    }
    return hashes;
  };
}

/// Pairs nodes in three steps. A node whose signature is unique in both graphs is paired first, as
/// an anchor, trying the most specific signatures first. Pairing then spreads from each pair to its
/// operands. The nodes that remain lie around the edits, which are bridged one op at a time.
class Matcher {
 public:
  explicit Matcher(Match& match) : match_(match), was_(match.was), now_(match.now) {}

  void pair_by_position() {
    for (Id id = 0; id < now_.size(); ++id) {
      if (now_[id].constant == kNone) match_.later[id] = match_.earlier[id] = id;
    }
  }

  void pair_by_likeness() {
    // torch_xla numbers its parameters as it meets them, so one more renumbers the rest.
    const bool trust_numbers =
        std::ranges::equal(was_.arguments(), now_.arguments(),
                           [&](Id a, Id b) { return was_[a].shape == now_[b].shape; });
    if (trust_numbers) pair_arguments_by_number();
    const auto content = [&](const Node& node) {
      const bool has_detail = trust_numbers || node.role != Role::argument;
      return mix(mix(node.op.hash, node.shape.hash), has_detail ? node.detail.hash : 0);
    };

    // Source lines distinguish identical ops, unless an edit to the file has moved them.
    follow(was_.root(), now_.root());
    anchor(deep([&](const Node& node) { return mix(content(node), node.source_line); }));
    anchor(deep(content));
    anchor(deep([](const Node& node) { return node.op.hash; }));
    trusts_ops_ = true;
    for (const Pair& pair : doubtful_) follow(pair.was, pair.now);
    spread();
    while (!gaps_.empty()) {
      const Pair gap = gaps_.back();
      gaps_.pop_back();
      bridge(gap.was, gap.now);
      spread();
    }
    anchor([](const Graph& graph) {
      Hashes hashes(graph.size());
      for (Id id = 0; id < graph.size(); ++id) {
        hashes[id] = mix(graph[id].op.hash, graph[id].shape.hash);
      }
      return hashes;
    });
    pair_arguments_by_number();
  }

  void list_pairs() {
    match_.pairs.reserve(now_.size());
    for (Id id = 0; id < now_.size(); ++id) {
      const Id partner = match_.earlier[id];
      if (partner == kNone) continue;
      const std::span<const Id> before = was_[partner].operands, after = now_[id].operands;
      for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
        list_constants(before[i], after[i], id);
      }
      match_.pairs.push_back({partner, id});
    }
    list_constants(was_.root(), now_.root(), now_.root());
  }

 private:
  bool is_free_before(Id id) const {
    return match_.later[id] == kNone && was_[id].constant == kNone;
  }
  bool is_free_after(Id id) const {
    return match_.earlier[id] == kNone && now_[id].constant == kNone;
  }
  bool are_free(Id a, Id b) const { return is_free_before(a) && is_free_after(b); }

  void join(Id a, Id b) {
    match_.later[a] = b;
    match_.earlier[b] = a;
    joined_.push_back({a, b});
  }

  void pair_arguments_by_number() {
    for (size_t i = 0; i < std::min(was_.arguments().size(), now_.arguments().size()); ++i) {
      const Id a = was_.arguments()[i], b = now_.arguments()[i];
      if (are_free(a, b)) join(a, b);
    }
  }

  template <class Sign>
  void anchor(Sign sign) {
    constexpr Id kMany = kNone - 1;
    struct Slot {
      uint64_t signature = 0;
      Id was = kNone, now = kNone;
    };
    const Hashes before = sign(was_), after = sign(now_);
    std::vector<Slot> table(std::bit_ceil(2 * before.size()));
    const auto slot_of = [&](uint64_t signature) -> Slot& {
      for (size_t at = signature;; ++at) {
        Slot& slot = table[at & (table.size() - 1)];
        if (slot.was == kNone || slot.signature == signature) return slot;
      }
    };
    for (Id id = 0; id < was_.size(); ++id) {
      if (!is_free_before(id)) continue;
      Slot& slot = slot_of(before[id]);
      slot = {before[id], slot.was == kNone ? id : kMany};
    }
    for (Id id = 0; id < now_.size(); ++id) {
      if (!is_free_after(id)) continue;
      if (Slot& slot = slot_of(after[id]); slot.was >= 0) slot.now = slot.now == kNone ? id : kMany;
    }
    for (const Slot& slot : table) {
      if (slot.was >= 0 && slot.now >= 0) join(slot.was, slot.now);
    }
    spread();
  }

  /// Considers pairing `a` and `b`, which are the same operand of paired nodes.
  void follow(Id a, Id b) {
    if (!are_free(a, b)) return;
    const Node &before = was_[a], &after = now_[b];
    if (before.op != after.op) return gaps_.push_back({a, b});
    const bool same_line = after.source_line != 0 && before.source_line == after.source_line;
    if (trusts_ops_ || same_line || !after.computes()) return join(a, b);
    doubtful_.push_back({a, b});
  }

  void spread() {
    while (!joined_.empty()) {
      const std::span<const Id> before = was_[joined_.back().was].operands;
      const std::span<const Id> after = now_[joined_.back().now].operands;
      joined_.pop_back();
      for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
        // After an operand that was added or removed, the positions do not correspond.
        if (before.size() != after.size() && was_[before[i]].shape != now_[after[i]].shape) break;
        follow(before[i], after[i]);
      }
    }
  }

  int likeness(Id a, Id b) const {
    const Node &before = was_[a], &after = now_[b];
    int score = 2 * (before.op == after.op) + (before.shape == after.shape);
    for (size_t i = 0; i < std::min({before.operands.size(), after.operands.size(), kWidest});
         ++i) {
      const Id x = before.operands[i], y = after.operands[i];
      score += match_.later[x] == y ? 3 : was_[x].op == now_[y].op;
    }
    return score;
  }

  /// Decides whether `a` became `b`, `b` was inserted, or `a` was removed.
  void bridge(Id a, Id b) {
    if (!are_free(a, b)) return;
    Pair best{a, b};
    int best_score = was_[a].computes() && now_[b].computes() ? likeness(a, b) : 0;
    const auto consider = [&](Id x, Id y) {
      if (!are_free(x, y) || was_[x].op != now_[y].op || likeness(x, y) <= best_score) return;
      best = {x, y};
      best_score = likeness(x, y);
    };
    const auto first_few = [](std::span<const Id> ids) {
      return ids.first(std::min(ids.size(), kWidest));
    };
    for (const Id inner : first_few(now_[b].operands)) consider(a, inner);
    for (const Id inner : first_few(was_[a].operands)) consider(inner, b);
    if (best_score > 0) join(best.was, best.now);
  }

  void list_constants(Id a, Id b, Id user) {
    if (was_[a].constant == kNone || now_[b].constant == kNone) return;
    if (a == listed_with_[b]) return;
    if (listed_with_[b] != kNone && !listed_too_.insert(mix(mix(0, a), b)).second) return;
    if (listed_with_[b] == kNone) listed_with_[b] = a;

    const Id x = was_[a].constant, y = now_[b].constant;
    if (x != a || y != b) list_constants(x, y, user);  // One level deep.
    if (was_[a].op == now_[b].op) match_.pairs.push_back({a, b, user});
  }

  static constexpr size_t kWidest = 8;  ///< How many operands a guess looks at.

  Match& match_;
  const Graph& was_;
  const Graph& now_;
  std::vector<Pair> joined_;    ///< Their operands are yet to be followed.
  std::vector<Pair> gaps_;      ///< These are in the same position, but their ops differ.
  std::vector<Pair> doubtful_;  ///< Likewise, but with the same op on different lines.
  bool trusts_ops_ = false;
  // For each later constant, the first earlier one that it was paired with. Any further pairs are
  // in the set.
  std::vector<Id> listed_with_ = std::vector<Id>(now_.size(), kNone);
  std::unordered_set<uint64_t> listed_too_;
};

}  // namespace

Match match(const Graph& was, const Graph& now) {
  Match result{was, now, std::vector<Id>(was.size(), kNone), std::vector<Id>(now.size(), kNone)};
  Matcher matcher(result);
  if (was.is_wired_like(now)) {
    matcher.pair_by_position();
  } else {
    matcher.pair_by_likeness();
  }
  matcher.list_pairs();
  return result;
}

}  // namespace hlod::why
