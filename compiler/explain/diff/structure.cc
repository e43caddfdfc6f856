#include "compiler/explain/diff/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include "support/text.h"

namespace hlod::why {
namespace {

using Ids = std::vector<Id>;

/// Returns a hash that all the repeats of one op on one source line share.
uint64_t label(const Node& node) {
  return mix(mix(node.op.hash, node.shape.hash), node.source_line);
}

/// If the later graph is the earlier one with some of its work repeated, returns the repeated ops.
std::optional<Ids> repeats(const Graph& was, const Graph& now) {
  if (now.size() <= was.size()) return std::nullopt;
  std::unordered_map<uint64_t, int> unseen;
  int lost = 0, novel = 0;
  for (Id id = 0; id < was.size(); ++id) {
    if (was[id].role != Role::work) continue;
    ++unseen[label(was[id])];
    ++lost;
  }
  Ids repeated;
  for (Id id = 0; id < now.size(); ++id) {
    if (now[id].role != Role::work) continue;
    const auto known = unseen.find(label(now[id]));
    if (known == unseen.end()) {
      ++novel;
    } else if (known->second-- > 0) {
      --lost;
    } else {
      repeated.push_back(id);
    }
  }
  if (10 * (lost + novel) >= std::ssize(repeated)) return std::nullopt;
  return repeated;
}

std::string growth_at(Place place) { return "growth" + (place.file.empty() ? "" : at(place)); }

/// `repeated` are nodes of the larger graph.
Finding repetition(const Match& match, const Ids& repeated) {
  const bool grew = match.now.size() > match.was.size();
  const Graph& larger = grew ? match.now : match.was;
  std::map<Place, int> counts;
  for (const Id id : repeated) {
    if (larger[id].source_line != 0) ++counts[larger.own_place(id)];
  }
  const auto most = std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second);
  const Place place = most == counts.end() ? Place{} : most->first;
  const std::string was = std::to_string(match.was.size()), now = std::to_string(match.now.size());
  std::string text = fmt::format("the graph {} from {} to {} instructions by repeating itself{}{}",
                                 grew ? "grew" : "shrank", was, now, grew ? "" : " less",
                                 counts.empty() ? "" : ", most of all" + at(place));
  if (const auto more = std::ssize(match.now.arguments()) - std::ssize(match.was.arguments())) {
    text += fmt::format("; it has {}",
                        count_of(std::abs(more), more > 0 ? "more parameter" : "fewer parameter"));
  }
  return {grew ? Kind::growth : Kind::op, text, was, now, place, grew ? growth_at(place) : ""};
}

/// Returns the removed nodes and the added ones. A node without a partner does not count if the
/// other graph has an unpaired one with the same op and shape, since it has only moved.
std::pair<Ids, Ids> gone_and_new(const Match& match) {
  const auto single = [](const Graph& graph, const Ids& partners) {
    Ids ids;
    for (Id id = 0; id < graph.size(); ++id) {
      if (partners[id] == kNone && graph[id].constant == kNone) ids.push_back(id);
    }
    return ids;
  };
  Ids gone = single(match.was, match.later), added = single(match.now, match.earlier);
  const auto look = [](const Node& node) { return mix(node.op.hash, node.shape.hash); };
  std::unordered_map<uint64_t, int> surplus;
  for (const Id id : gone) --surplus[look(match.was[id])];
  for (const Id id : added) ++surplus[look(match.now[id])];
  std::erase_if(gone, [&](Id id) {
    int& count = surplus[look(match.was[id])];
    return count >= 0 || ++count > 0;
  });
  std::erase_if(added, [&](Id id) {
    int& count = surplus[look(match.now[id])];
    return count <= 0 || --count < 0;
  });
  return {std::move(gone), std::move(added)};
}

/// Returns text such as "tanh, add, multiply and others".
std::string list_ops(const Graph& graph, const Ids& ids) {
  std::vector<std::string_view> ops;
  std::string text;
  for (const Id id : ids) {
    if (std::ranges::count(ops, graph[id].op.text) > 0) continue;
    if (ops.size() > kFewOps) return text + " and others";
    text += (ops.empty() ? "" : ", ") + hlo::printable(graph[id].op.text);
    ops.push_back(graph[id].op.text);
  }
  return text;
}

/// One finding for the parameters among `ids`, and one for each line of source.
void report_singles(const Graph& graph, Ids ids, bool are_new, Report& report) {
  const std::string_view verb = are_new ? "added" : "removed";
  const auto add = [&](const Ids& group) {
    report.add([&] {
      const Node& first = graph[group.front()];
      Finding finding{.kind = Kind::op, .place = graph.place(group.front())};
      const std::string where = in_brackets(finding.place);
      (are_new ? finding.now : finding.was) = describe(first);
      if (group.size() == 1) {
        finding.text = fmt::format("{} was {}{}", describe(first), verb, where);
      } else if (first.role == Role::argument) {
        finding.text = fmt::format("{} parameters were {}, from {} on{}", group.size(), verb,
                                   describe(first), where);
      } else {
        finding.text =
            fmt::format("{} ops were {}: {}{}", group.size(), verb, list_ops(graph, group), where);
      }
      return finding;
    });
  };
  if (std::ranges::any_of(ids, [&](Id id) { return graph[id].role != Role::plumbing; })) {
    std::erase_if(ids, [&](Id id) { return graph[id].role == Role::plumbing; });
  }
  Ids arguments;
  std::vector<Ids> lines;
  std::map<Place, size_t> positions;
  for (const Id id : ids) {
    if (graph[id].role == Role::argument) {
      arguments.push_back(id);
      continue;
    }
    const Place place = graph.place(id);
    const auto [line, is_new] =
        positions.emplace(place.file.empty() ? Place{} : place, lines.size());
    if (is_new) lines.emplace_back();
    lines[line->second].push_back(id);
  }
  for (const Ids& line : lines) add(line);
  if (!arguments.empty()) add(arguments);
}

int report_swaps(const Match& match, Report& report) {
  int count = 0;
  std::set<std::tuple<uint64_t, uint64_t, Place>> told;
  for (const Pair& pair : match.pairs) {
    const Node &before = match.was[pair.was], &after = match.now[pair.now];
    if (before.op == after.op) continue;
    ++count;
    if (!told.emplace(before.op.hash, after.op.hash, match.now.place(pair.now)).second) continue;
    report.add([&] {
      const std::string was = hlo::printable(before.op.text), now = hlo::printable(after.op.text);
      const Place place = match.now.place(pair.now);
      return Finding{Kind::op, fmt::format("op{} was {}, now {}", at(place), was, now), was, now,
                     place};
    });
  }
  return count;
}

void report_wiring(const Match& match, Report& report) {
  const auto add = [&](const std::string& what, Id user, std::string was, std::string now) {
    const Place place = match.now.place(user);
    const std::string text = fmt::format("{}{} was {}, now {}", what, at(place), was, now);
    return Finding{Kind::wiring, text, std::move(was), std::move(now), place};
  };
  const auto name = [](const Graph& graph, Id id) {
    return describe(graph[id]) + (graph[id].computes() ? in_brackets(graph.place(id)) : "");
  };
  const auto agree = [&](Id a, Id b) {
    const Node &before = match.was[a], &after = match.now[b];
    if (before.constant != kNone && after.constant != kNone) return true;
    if (after.role == Role::argument && before.detail != after.detail) return false;
    return match.later[a] == b;
  };
  for (const Pair& pair : match.pairs) {
    const Node& node = match.now[pair.now];
    const std::span<const Id> before = match.was[pair.was].operands, after = node.operands;
    const bool is_result = pair.now == match.now.root() && node.op.text == "tuple";
    const auto operand = [&](const std::string& which) {
      return is_result ? fmt::format(fmt::runtime(which), "result")
                       : fmt::format(fmt::runtime(which), "operand") + " of " + describe(node);
    };
    if (before.size() != after.size()) {
      report.add([&] {
        return add(operand("the number of {}s"), pair.now, std::to_string(before.size()),
                   std::to_string(after.size()));
      });
      continue;
    }
    for (size_t i = 0; i < after.size(); ++i) {
      if (agree(before[i], after[i])) continue;
      report.add([&] {
        return add(operand("{} " + std::to_string(i)), pair.now, name(match.was, before[i]),
                   name(match.now, after[i]));
      });
    }
  }
  if (!agree(match.was.root(), match.now.root())) {
    report.add([&] {
      return add("the result", match.now.root(), name(match.was, match.was.root()),
                 name(match.now, match.now.root()));
    });
  }
}

}  // namespace

Edits report_structure(const Match& match, bool arguments_changed, Report& report) {
  if (match.was.is_wired_like(match.now)) return {};
  const std::optional<Ids> repeated = repeats(match.was, match.now);
  if (const auto either = repeated ? repeated : repeats(match.now, match.was);
      either && either->size() > kFewOps) {
    report.add([&] { return repetition(match, *either); });
    return {static_cast<int>(either->size()), true};
  }

  auto [gone, added] = gone_and_new(match);
  size_t adapters = 0;
  if (arguments_changed) {
    adapters = std::erase_if(gone, [&](Id id) { return match.was[id].role == Role::adapter; }) +
               std::erase_if(added, [&](Id id) { return match.now[id].role == Role::adapter; });
    report.consequences += static_cast<int>(adapters);
  }
  const int count = report_swaps(match, report) + static_cast<int>(gone.size() + added.size());
  const size_t first_added = report.findings.size();
  report_singles(match.now, std::move(added), true, report);
  if (repeated && first_added < report.findings.size()) {
    Finding& finding = report.findings[first_added];
    finding.kind = Kind::growth;
    finding.recurrence_key = growth_at(finding.place);
    finding.text += ", so the graph grew by repeating itself";
  }
  report_singles(match.was, std::move(gone), false, report);
  // Every op that comes or goes changes the wiring around it.
  if (count == 0 && adapters == 0) report_wiring(match, report);
  return {count, repeated.has_value()};
}

double similarity(const Match& match) {
  const auto weight = [](const Graph& graph) {
    double total = 0;
    for (Id id = 0; id < graph.size(); ++id) total += graph[id].constant == kNone;
    return total;
  };
  double shared = 0;
  for (const Pair& pair : match.pairs) {
    const Node &before = match.was[pair.was], &after = match.now[pair.now];
    if (after.constant != kNone) continue;
    // Every graph has parameters and plumbing, so for those the shape says more than the op.
    const double op_share = after.computes() ? 0.75 : 0.25;
    shared += op_share * (before.op == after.op) + (1 - op_share) * (before.shape == after.shape);
  }
  return 2 * shared / std::max(1.0, weight(match.was) + weight(match.now));
}

}  // namespace hlod::why
