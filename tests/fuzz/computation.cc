#include "tests/fuzz/computation.h"

#include <algorithm>
#include <set>

namespace hlod::fuzz {
namespace {

/// A callee keeps its unused parameters, because its callers still pass them.
enum class Role { entry, callee };

std::vector<bool> used_lines(const Computation& computation) {
  std::vector<bool> used(computation.lines.size());
  for (const int result : computation.results) used[result] = true;
  for (size_t id = used.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const int operand : computation.lines[id].operands) used[operand] = true;
  }
  return used;
}

std::string name_of(int id) { return "v" + std::to_string(id); }

std::string listed(const std::vector<int>& ids, const std::function<std::string(int)>& show) {
  std::string text;
  for (const int id : ids) text += (text.empty() ? "" : ", ") + show(id);
  return "(" + text + ")";
}

/// Returns a computation's text, preceded by that of the callees that are not yet `printed`.
std::string text_of(const Computation& computation, Role role, std::set<std::string>& printed) {
  if (!printed.insert(computation.name).second) return "";
  const std::vector<bool> used = used_lines(computation);
  std::string callees, body;
  int parameters = 0;
  for (int id = 0; id < std::ssize(computation.lines); ++id) {
    const Line& line = computation.lines[id];
    if (!used[id] && !(role == Role::callee && line.op == "parameter")) continue;
    callees += line.callees;
    for (const Computation& callee : line.bodies) callees += text_of(callee, Role::callee, printed);
    body += computation.results == std::vector{id} ? "  ROOT " : "  ";
    body += name_of(id) + " = " + line.type + " " + line.op;
    if (line.op == "parameter") {
      body += "(" + std::to_string(parameters++) + ")";
    } else if (!line.op.ends_with(')')) {
      body += listed(line.operands, name_of);
    }
    body += (line.attributes.empty() ? "" : ", ") + line.attributes + "\n";
  }
  if (computation.results.size() != 1) {
    const auto type_of = [&](int id) { return computation.lines[id].type; };
    body += "  ROOT results = " + listed(computation.results, type_of) + " tuple" +
            listed(computation.results, name_of) + "\n";
  }
  return callees + (role == Role::entry ? "ENTRY " : "") + computation.name + " {\n" + body + "}\n";
}

using Edit = std::function<void(Computation&)>;

/// Returns the first line that could replace line `id`, or `id` itself if there is none.
int first_stand_in(const Computation& computation, int id) {
  const Line& line = computation.lines[id];
  const auto suits = [&](const Line& other) {
    return other.type == line.type && other.bound && *other.bound <= *line.bound;
  };
  return static_cast<int>(std::ranges::find_if(computation.lines, suits) -
                          computation.lines.begin());
}

void redirect_users(Computation& computation, int from, int to) {
  for (Line& line : computation.lines) std::ranges::replace(line.operands, from, to);
  std::ranges::replace(computation.results, from, to);
}

/// Lists the ways to make a computation smaller, with those that remove the most first. Each keeps
/// the module valid and its results exact.
std::vector<Edit> edits_of(const Computation& computation, Role role) {
  std::vector<Edit> edits;
  const std::vector<bool> used = used_lines(computation);
  const int results = role == Role::entry ? static_cast<int>(computation.results.size()) : 0;
  for (int id = 0; id < std::ssize(used) && results > 0; ++id) {
    const bool can_be_root =
        computation.lines[id].bound || std::ranges::count(computation.results, id) > 0;
    if (used[id] && can_be_root && computation.results != std::vector{id}) {
      edits.emplace_back([id](Computation& d) { d.results = {id}; });
    }
  }
  for (int r = 0; r < results && results > 1; ++r) {
    edits.emplace_back([r](Computation& d) { d.results.erase(d.results.begin() + r); });
  }
  for (int id = static_cast<int>(used.size()); id-- > 0;) {
    const Line& line = computation.lines[id];
    if (!used[id]) continue;
    if (line.bound && line.op != "parameter" && role == Role::entry) {
      edits.emplace_back([id](Computation& d) {
        d.lines[id] = {.type = d.lines[id].type, .op = "parameter", .bound = d.lines[id].bound};
      });
    }
    if (const int other = line.bound ? first_stand_in(computation, id) : id; other != id) {
      edits.emplace_back([id, other](Computation& d) { redirect_users(d, id, other); });
    }
    for (size_t b = 0; b < line.bodies.size(); ++b) {
      for (const Edit& edit : edits_of(line.bodies[b], Role::callee)) {
        edits.emplace_back([id, b, edit](Computation& d) { edit(d.lines[id].bodies[b]); });
      }
    }
  }
  return edits;
}

}  // namespace

std::string Computation::module() const {
  std::set<std::string> printed;
  return "HloModule fuzz, replica_count=" + std::to_string(replicas) +
         (partitions > 1 ? ", num_partitions=" + std::to_string(partitions) : "") + "\n" +
         text_of(*this, Role::entry, printed);
}

Computation shrink(Computation computation,
                   const std::function<bool(const std::string& module)>& fails) {
  for (bool shrank = true; shrank;) {
    shrank = false;
    std::vector<Edit> edits = edits_of(computation, Role::entry);
    for (size_t next = 0; next < edits.size();) {
      Computation smaller = computation;
      edits[next](smaller);
      if (!fails(smaller.module())) {
        ++next;
        continue;
      }
      computation = std::move(smaller);
      edits = edits_of(computation, Role::entry);
      shrank = true;
    }
  }
  return computation;
}

}  // namespace hlod::fuzz
