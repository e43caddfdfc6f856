#include "compiler/explain/diff/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <tuple>
#include <unordered_set>

#include "compiler/explain/diff/match.h"
#include "compiler/explain/diff/resizing.h"
#include "compiler/explain/diff/structure.h"
#include "compiler/explain/diff/values.h"
#include "support/text.h"

namespace hlod::why {
namespace {

constexpr double kLeastSimilarity = 0.5;
/// A module with fewer working instructions than this may be a single library function, called op
/// by op.
constexpr uint32_t kSmallProgram = 16;

void report_options(const Sketch& was, const Sketch& now, Report& report) {
  const auto check = [&](Kind kind, std::string_view what, std::string_view a, std::string_view b) {
    if (a == b) return;
    Finding finding{.kind = kind, .was = hlo::printable(a), .now = hlo::printable(b)};
    finding.text = fmt::format("{} was {}, now {}", what, finding.was, finding.now);
    report.add([&] { return finding; });
  };
  check(Kind::level, "level", was.level(), now.level());
  check(Kind::target, "target", was.target(), now.target());
  check(Kind::replicas, "replicas", std::to_string(was.replicas()), std::to_string(now.replicas()));
  const auto fixed = [](const Sketch& each) {
    return each.fixed().empty() ? "none" : each.fixed();
  };
  check(Kind::fixed, "the list of fixed arguments", fixed(was), fixed(now));
  check(Kind::compiler, "compiler", was.compiler(), now.compiler());
}

/// Whether a change of shape looks like a size that varies with the data. A round number does not
/// count, because buckets are round, and so are the sizes of most layers to which one small
/// function is applied in turn.
bool looks_unbucketed(const ArrayType& was, const ArrayType& now, bool is_small) {
  const std::vector<Resize> changes = resizes(was, now);
  if (was.element != now.element || (is_small && changes.size() != 1)) return false;
  return std::ranges::any_of(changes, [&](Resize change) {
    if (change.second % (is_small ? 16 : 64) == 0) return false;
    return !std::has_single_bit(static_cast<uint64_t>(change.second));
  });
}

/// JAX turns the path params['w'] into the name params__w__, and this makes it params.w.
std::string as_path(std::string_view name) {
  if (!name.ends_with('_') || name.starts_with('_')) return std::string(name);
  std::string path(name.substr(0, name.find_last_not_of('_') + 1));
  for (size_t at = 0; (at = path.find("__", at)) != path.npos;) {
    path.replace(at, path.find_first_not_of('_', at) - at, ".");
  }
  return path;
}

/// Groups the pairs that changed in the same way, so that each group makes one finding.
template <class Way>
class Groups {
 public:
  struct Group {
    Pair first;
    int others = 0;
  };

  void add(Way way, const Pair& pair) {
    const auto [known, is_new] = positions_.emplace(std::move(way), groups_.size());
    if (is_new) return groups_.push_back({pair});
    ++groups_[known->second].others;
  }
  const std::vector<Group>& in_order() const { return groups_; }

 private:
  std::map<Way, size_t> positions_;
  std::vector<Group> groups_;
};

/// Examines the changes in order, from the arguments, which can only be causes, to the constants,
/// which are most often consequences. It reports each change unless the earlier ones explain it.
class CauseFinder {
 public:
  CauseFinder(const Version& was, const Version& now, Report& report)
      : was_(was), now_(now), match_(match(was.graph, now.graph)), report_(report) {}

  Comparison run() {
    const int options = report_.count();
    report_arguments();
    const Edits edits = report_structure(match_, report_.count() > options, report_);
    const bool is_similar = edits.is_repetition || was_.graph.is_wired_like(now_.graph) ||
                            similarity(match_) > kLeastSimilarity;
    // In a graph that repeats itself, the pairing is a guess, so its differences would be guesses
    // too.
    if (!is_similar || (edits.is_repetition && edits.count > kFewOps))
      return {is_similar, edits.count};

    sort_changes();
    if (report_.count() > options) accept_effects();
    if (edits.count > kFewOps) drop_guesses();
    if (edits.count > kFewOps && was_.graph.arguments().size() != now_.graph.arguments().size()) {
      report_.blame_edits();
    }
    report_loops();
    report_attributes();
    report_shapes();
    report_constants();
    return {true, edits.count};
  }

 private:
  const Node& before(const Pair& pair) const { return was_.graph[pair.was]; }
  const Node& after(const Pair& pair) const { return now_.graph[pair.now]; }
  bool is_op_by_op() const { return now_.sketch.work() <= 1; }

  /// Prefers the place of the user that led to the pair, since a shared constant has many users.
  Place place_of(const Pair& pair) const {
    const Place own = now_.graph.own_place(pair.now);
    if (!own.file.empty()) return own;
    const Place used = now_.graph.place(pair.user == kNone ? pair.now : pair.user);
    return used.file.empty() ? own : used;
  }

  std::string recurrence_key_at(const Pair& pair) const {
    const Place place = place_of(pair);
    return fmt::format("{} {}:{}", pair.now, place.file, place.file.empty() ? 0 : place.line);
  }

  Finding shape_finding(const Pair& pair, bool is_small) const {
    const Shape &was = before(pair).shape, &now = after(pair).shape;
    const bool may_recur = !is_op_by_op() && looks_unbucketed(was, now, is_small);
    return {.kind = was.dims == now.dims ? Kind::type : Kind::shape,
            .was = to_string(was),
            .now = to_string(now),
            .place = place_of(pair),
            .recurrence_key = may_recur ? recurrence_key_at(pair) : ""};
  }

  void report_arguments() {
    Groups<std::tuple<std::vector<Resize>, int, ElementType, ElementType>> groups;
    for (const Id id : now_.graph.arguments()) {
      const Pair pair{match_.earlier[id], id};
      if (pair.was == kNone || before(pair).shape == after(pair).shape) continue;
      const Shape &was = before(pair).shape, &now = after(pair).shape;
      const bool same_type = was.element == now.element;
      groups.add(
          {resizes(was, now), now.rank() - was.rank(), same_type ? ElementType::tuple : was.element,
           same_type ? ElementType::tuple : now.element},
          pair);
      resizing_.add_cause(was, now);
    }
    for (const auto& group : groups.in_order()) {
      report_.add([&] {
        const Pair& pair = group.first;
        Finding finding = shape_finding(pair, now_.sketch.work() < kSmallProgram);
        finding.text = fmt::format("{} was {}, now {}{}", describe(after(pair)), finding.was,
                                   finding.now, in_brackets(finding.place));
        if (const std::string_view name = now_.graph.name(pair.now); !name.empty()) {
          finding.text += "; its name is " + hlo::in_quotes(as_path(name));
        }
        if (group.others > 0) {
          finding.text += "; " + count_of(group.others, "more parameter") + " changed likewise";
        }
        return finding;
      });
    }
  }

  bool has_changed_operand(const Pair& pair) const {
    return !std::ranges::equal(before(pair).operands, after(pair).operands, [&](Id a, Id b) {
      return was_.graph[a].shape == now_.graph[b].shape;
    });
  }

  void sort_changes() {
    for (const Pair& pair : match_.pairs) {
      const Node &was = before(pair), &now = after(pair);
      if (now.op.text == "while" && now.operands.size() > 1) note_bound(now.operands[1]);
      if (now.role == Role::argument || (was.shape == now.shape && was.detail == now.detail))
        continue;
      if (was.op != now.op) {
        effects_.push_back(pair);
      } else if (now.role == Role::constant) {
        (was.shape == now.shape ? constants_ : shapes_).push_back(pair);
      } else if (was.detail != now.detail) {
        attributes_.push_back(pair);
      } else if (now.role == Role::plumbing ||
                 (now.constant == kNone && has_changed_operand(pair))) {
        effects_.push_back(pair);
        ++report_.consequences;
      } else {
        shapes_.push_back(pair);
      }
    }
  }

  /// After a large edit, only pairs of constants that are used on the same source line are trusted.
  void drop_guesses() {
    attributes_.clear();
    shapes_.clear();
    std::erase_if(constants_, [&](const Pair& pair) {
      const Id user = pair.user == kNone ? kNone : match_.earlier[pair.user];
      return user == kNone || was_.graph[user].source_line != now_.graph[pair.user].source_line;
    });
  }

  void note_bound(Id condition) {
    if (now_.graph[condition].op.text == "compare") conditions_.insert(condition);
  }

  /// Records the changes of shape that followed from a cause. Call it only once there is a cause,
  /// since otherwise these would explain that cause away.
  void accept_effects() {
    std::unordered_set<uint64_t> seen;
    for (const Pair& pair : std::exchange(effects_, {})) {
      const Shape &was = before(pair).shape, &now = after(pair).shape;
      if (seen.insert(mix(mix(0, was.hash), now.hash)).second) resizing_.add_effect(was, now);
    }
  }

  /// Counts the pair as a consequence if it is explained. Otherwise it records the change of shape
  /// as a cause, and returns true.
  bool is_cause(const Pair& pair, bool is_explained) {
    const Shape &was = before(pair).shape, &now = after(pair).shape;
    if (is_explained) {
      ++report_.consequences;
      resizing_.add_effect(was, now);
    } else if (was != now) {
      resizing_.add_cause(was, now);
      accept_effects();
    }
    return !is_explained;
  }

  bool follows_a_size(const Pair& pair) const {
    const auto was = scalar_value(before(pair)), now = scalar_value(after(pair));
    return was && now && resizing_.explains_value(*was, *now, rounding(after(pair).shape.element));
  }

  void report_loops() {
    std::erase_if(constants_, [&](const Pair& pair) {
      if (!conditions_.contains(pair.user) || !is_integer(after(pair).shape.element)) return false;
      const auto was = scalar_value(before(pair)), now = scalar_value(after(pair));
      if (!was || !now || std::max(std::abs(*was), std::abs(*now)) > 1e15) return false;
      if (!is_cause(pair, follows_a_size(pair))) return true;
      resizing_.add_cause(Resize(*was, *now));
      accept_effects();
      report_.add([&] {
        const ValueChange change = describe_change(before(pair), after(pair));
        const Place place = place_of(pair);
        return Finding{
            Kind::loop, fmt::format("the bound of the loop{} {}", at(place), change.text),
            change.was, change.now,
            place,      recurrence_key_at(pair)};
      });
      return true;
    });
  }

  void report_attributes() {
    for (const Pair& pair : attributes_) {
      const std::string_view was = before(pair).detail.text, now = after(pair).detail.text;
      if (!is_cause(pair, resizing_.explains_attributes(was, now))) continue;
      report_.add([&] {
        const AttributeChange change = first_change(was, now);
        const std::string op = hlo::printable(after(pair).op.text);
        const Place place = place_of(pair);
        const std::string what =
            change.key.empty() || change.key == op ? op : change.key + " of " + op;
        // A small program with another window or dimension is most often just another layer of the
        // model.
        const bool may_recur =
            !is_op_by_op() && (op == "slice" || op == "pad" || now_.sketch.work() >= kSmallProgram);
        return Finding{Kind::attribute,
                       fmt::format("{}{} was {}, now {}", what, at(place), change.was, change.now),
                       change.was,
                       change.now,
                       place,
                       may_recur ? recurrence_key_at(pair) : ""};
      });
    }
  }

  void report_shapes() {
    for (const Pair& pair : shapes_) {
      if (!is_cause(pair, resizing_.explains_shape(before(pair).shape, after(pair).shape)))
        continue;
      report_.add([&] {
        Finding finding = shape_finding(pair, true);
        finding.text = fmt::format("{}{} was {}, now {}", hlo::printable(after(pair).op.text),
                                   at(finding.place), finding.was, finding.now);
        return finding;
      });
    }
  }

  void report_constants() {
    Groups<uint64_t> groups;
    std::set<std::pair<uint64_t, Place>> seen;
    for (const Pair& pair : constants_) {
      if (!is_cause(pair, follows_a_size(pair))) continue;
      // One constant in the user's source is often many in the module.
      const uint64_t change = mix(mix(0, before(pair).detail.hash), after(pair).detail.hash);
      if (seen.emplace(change, place_of(pair)).second) groups.add(change, pair);
    }
    for (const auto& group : groups.in_order()) {
      report_.add([&] {
        const Pair& pair = group.first;
        const ValueChange change =
            describe_change(before(pair), after(pair), was_.large_constant, now_.large_constant);
        const Place place = place_of(pair);
        const std::string_view name = place.file.empty() ? now_.graph.name(pair.now) : "";
        std::string text =
            fmt::format("constant{}{} {}", name.empty() ? "" : " " + hlo::in_quotes(name),
                        at(place), change.text);
        if (group.others > 0)
          text += "; " + count_of(group.others, "more constant") + " changed likewise";
        return Finding{Kind::constant, text,  change.was,
                       change.now,     place, recurrence_key_at(pair)};
      });
    }
  }

  const Version& was_;
  const Version& now_;
  const Match match_;
  Report& report_;
  Resizing resizing_;
  std::unordered_set<Id> conditions_;  ///< The comparisons that end loops.
  // The pairs that differ, by kind of difference.
  std::vector<Pair> effects_, attributes_, shapes_, constants_;
};

}  // namespace

Comparison compare(const Version& was, const Version& now) {
  Report report;
  report_options(was.sketch, now.sketch, report);
  Comparison comparison = CauseFinder(was, now, report).run();
  comparison.report = std::move(report);
  return comparison;
}

}  // namespace hlod::why
