// Finds when each parameter dies and each result is born. A result may take the memory of a
// parameter that dies no later than that. Call i of the entry block is at time 2i. What it touches
// pointwise dies or is born just then, and all else dies one tick later or is born one earlier.

#include <algorithm>
#include <climits>
#include <map>

#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

constexpr size_t kMostAlternatives = 6;

/// Parameters, by when they die.
using ByDeath = std::multimap<int, int>;

/// A pipeline runs all its stages on one part before it starts on the next. So the order of the
/// stages holds only for a buffer that is cut as the pipeline is. A GPU's stages wait for each
/// other only where they share a buffer, so there it holds only within one stage.
bool follows_stages(const Plan& plan, const Step& pipeline, const Use& use) {
  if (!plan.has_guarded_nests) return use.parts % pipeline.parts == 0;
  const auto touches = [&](const Step& stage) {
    return std::ranges::count(stage.uses, use.buffer, &Use::buffer) > 0;
  };
  return use.pointwise && std::ranges::count_if(pipeline.blocks[0], touches) == 1;
}

/// Returns the time at which the step that gives birth to each result begins.
std::vector<int> find_lifetimes(Plan& plan) {
  plan.deaths.assign(plan.parameters.size(), 0);
  plan.births.assign(plan.results.size(), INT_MAX);
  std::vector<int> beginnings = plan.births;
  int time = 0;
  for (const Step& step : plan.entry) {
    const bool staged = step.kind == Step::Kind::pipeline;
    const std::span calls = staged ? std::span(step.blocks[0]) : std::span(&step, 1);
    const int beginning = time + 1, end = beginning + 2 * static_cast<int>(calls.size());
    for (const Step& call : calls) {
      time += 2;
      for (const Use& use : call.uses) {
        const Buffer& buffer = plan.buffers[use.buffer];
        const auto is_ordered = [&] { return !staged || follows_stages(plan, step, use); };
        if (buffer.space == proto::Place::PARAMETER) {
          int& death = plan.deaths[buffer.at];
          death = std::max(death, is_ordered() ? time + !use.pointwise : end);
        } else if (buffer.space == proto::Place::RESULT) {
          int& birth = plan.births[buffer.at];
          birth = std::min(birth, is_ordered() ? time - !use.pointwise : beginning);
          beginnings[buffer.at] = std::min(beginnings[buffer.at], beginning);
        }
      }
    }
  }
  return beginnings;
}

}  // namespace

void find_donations(Plan& plan, const std::vector<bool>& is_kept) {
  const std::vector<int> beginnings = find_lifetimes(plan);
  std::map<std::string, ByDeath> by_type;
  for (int p = 0; p < std::ssize(plan.parameters); ++p) {
    if (!is_kept[p]) by_type[to_string(plan.parameters[p])].emplace(plan.deaths[p], p);
  }
  const auto candidates = [&](const ByDeath& parameters, int result, size_t most) {
    std::vector<ByDeath::const_iterator> found;
    const int birth = plan.births[result];
    if (birth == INT_MAX) return found;
    for (auto p = parameters.upper_bound(birth); p != parameters.begin() && found.size() < most;) {
      const int death = (--p)->first;
      if (!plan.has_guarded_nests || death == birth || death <= beginnings[result]) {
        found.push_back(p);
      }
    }
    return found;
  };

  // Each result is first offered a parameter of its own, which serves a caller that donates
  // everything.
  std::map<std::string, ByDeath> unclaimed = by_type;
  std::vector<int> own(plan.results.size(), -1);
  for (int r = 0; r < std::ssize(plan.results); ++r) {
    ByDeath& parameters = unclaimed[to_string(plan.results[r])];
    for (const auto chosen : candidates(parameters, r, 1)) {
      own[r] = chosen->second;
      plan.donations.emplace_back(own[r], r);
      parameters.erase(chosen);
    }
  }
  for (int r = 0; r < std::ssize(plan.results); ++r) {
    const ByDeath& parameters = by_type[to_string(plan.results[r])];
    for (const auto other : candidates(parameters, r, kMostAlternatives)) {
      if (other->second != own[r]) plan.donations.emplace_back(other->second, r);
    }
  }
}

}  // namespace hlod::plan
