#include <algorithm>
#include <map>

#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

constexpr size_t kMostAlternatives = 6;

/// Parameters, by the step that reads them last.
using ByDeath = std::multimap<int, int>;

/// The time at which a step of the entry block touches a buffer. If just one call does, and does so
/// pointwise, this also holds that call.
struct Touch {
  int time = -1;
  const Step* only_call = nullptr;
};

template <class Visit>
void for_each_touch(const Block& entry, const Visit& visit) {
  for (int time = 0; time < std::ssize(entry); ++time) {
    const Step& step = entry[time];
    const bool staged = step.kind == Step::Kind::pipeline;
    for (const Step& call : staged ? std::span(step.blocks[0]) : std::span(&step, 1)) {
      for (const Use& use : call.uses)
        visit(use.buffer, Touch{time, use.pointwise ? &call : nullptr});
    }
  }
}

void note(Touch& kept, const Touch& touch, bool replaces) {
  if (kept.time == touch.time) {
    if (kept.only_call != touch.only_call) kept.only_call = nullptr;
  } else if (replaces) {
    kept = touch;
  }
}

}  // namespace

void find_donations(Plan& plan) {
  std::vector<Touch> last_read(plan.parameters.size()), first_write(plan.results.size());
  for_each_touch(plan.entry, [&](BufferId id, const Touch& touch) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.space == proto::Place::PARAMETER) note(last_read[buffer.at], touch, true);
    if (buffer.space != proto::Place::RESULT) return;
    note(first_write[buffer.at], touch, first_write[buffer.at].time < 0);
  });

  std::map<std::string, ByDeath> by_type;
  for (int p = 0; p < std::ssize(plan.parameters); ++p) {
    by_type[to_string(plan.parameters[p])].emplace(last_read[p].time, p);
  }
  const auto candidates = [&](const ByDeath& parameters, const Touch& born, size_t most) {
    std::vector<ByDeath::const_iterator> found;
    if (born.time < 0) return found;
    auto p = born.only_call ? parameters.upper_bound(born.time) : parameters.lower_bound(born.time);
    while (p != parameters.begin() && found.size() < most) {
      if (--p; p->first < born.time ||
               (born.only_call && last_read[p->second].only_call == born.only_call)) {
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
    for (const auto chosen : candidates(parameters, first_write[r], 1)) {
      own[r] = chosen->second;
      plan.donations.emplace_back(own[r], r);
      parameters.erase(chosen);
    }
  }
  for (int r = 0; r < std::ssize(plan.results); ++r) {
    const ByDeath& parameters = by_type[to_string(plan.results[r])];
    for (const auto other : candidates(parameters, first_write[r], kMostAlternatives)) {
      if (other->second != own[r]) plan.donations.emplace_back(other->second, r);
    }
  }
}

}  // namespace hlod::plan
