#include "compiler/explain/diff/report.h"

#include <fmt/core.h>

#include <algorithm>

namespace hlod::why {
namespace {

struct KindInfo {
  std::string_view name;
  std::string_view remedy;
};

/// In the order of Kind.
constexpr KindInfo kKinds[] = {
    {"level", "Each level is compiled apart: keep to one, or run `hloc precompile` for this one"},
    {"target",
     "Name one target on all machines that share the cache, such as cpu:avx2 or cuda:sm_80"},
    {"replicas", "Each number of replicas is compiled apart: run `hloc precompile` for this one"},
    {"fixed", "Each choice of fixed arguments is compiled apart: fix the same ones every time"},
    {"compiler", "Each release compiles afresh: run `hloc precompile` after an upgrade"},
    {"shape", "Pad to a fixed size, or bucket the sizes into a few"},
    {"type", "Convert to one element type before the call"},
    {"constant", "Pass the value as an argument, and not as a constant of the program"},
    {"loop",
     "Pass the trip count as an argument, or fix it and mask the steps that are not needed"},
    {"attribute",
     "Keep it fixed, or bucket it. Pass an offset as an argument, to a dynamic slice or update"},
    {"op", ""},
    {"growth",
     "If it grows with each step, end each step with a barrier (torch_xla.sync() or "
     "xm.mark_step()), or use a loop op such as jax.lax.scan in place of a Python loop"},
    {"wiring", ""},
};

const KindInfo& info(Kind kind) { return kKinds[static_cast<int>(kind)]; }

std::string spell(Place place) {
  if (place.file.empty()) return place.line > 0 ? fmt::format("line {}", place.line) : "";
  const std::string file = hlo::printable(place.file.substr(place.file.find_last_of("/\\") + 1));
  return place.line > 0 ? fmt::format("{}:{}", file, place.line) : file;
}

}  // namespace

void Report::blame_edits() {
  std::ranges::stable_partition(findings, [](const Finding& f) { return f.kind == Kind::op; });
  needs_remedy = false;
}

void Report::write(Explanation& explanation) const {
  for (const Finding& finding : findings) {
    Difference& difference = *explanation.add_differences();
    difference.set_kind(std::string(info(finding.kind).name));
    difference.set_text(finding.text);
    difference.set_was(finding.was);
    difference.set_now(finding.now);
    difference.set_file(hlo::printable(finding.place.file));
    difference.set_line(finding.place.line);
    if (needs_remedy) difference.set_remedy(std::string(remedy(finding.kind)));
  }
  explanation.set_more_differences(more);
  explanation.set_consequences(consequences);
}

std::string_view remedy(Kind kind) { return info(kind).remedy; }

std::string at(Place place) {
  const std::string text = spell(place);
  return text.empty() ? text : " at " + text;
}

std::string in_brackets(Place place) {
  const std::string text = spell(place);
  return text.empty() ? text : " (" + text + ")";
}

std::string describe(const Node& node) {
  if (node.role == Role::argument) return "parameter " + hlo::printable(node.detail.text);
  const std::string op = hlo::printable(node.op.text);
  return node.shape.element == ElementType::tuple ? op : op + " " + to_string(node.shape);
}

}  // namespace hlod::why
