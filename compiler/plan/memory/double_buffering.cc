// A stencil cannot update its grid in place, so each trip of its loop computes a new grid and then
// copies that back. This has the body make two trips, of which the second writes straight into the
// first's input. The two arrays then take turns, and nothing is copied.

#include <algorithm>
#include <map>

#include "compiler/plan/calls.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

/// A smaller array is copied within the cache, and a longer body dwarfs the copy.
constexpr int64_t kSmallestState = 128 << 10;
constexpr size_t kLongestBody = 100;
constexpr int64_t kFewestTrips = 4;

using Names = std::map<BufferId, BufferId>;

bool touches(const Step& step, BufferId buffer) {
  return std::ranges::count(step.uses, buffer, &Use::buffer) > 0;
}

bool writes(const Step& step, BufferId buffer) {
  return std::ranges::any_of(step.uses,
                             [&](Use use) { return use.buffer == buffer && use.writes; });
}

/// A step that only copies `from` into the state, or into a fixed window of it.
struct WriteBack {
  size_t step;
  BufferId from, state;
};

class LoopDoubler {
 public:
  LoopDoubler(Plan& plan, CallMaker& calls, Step& loop)
      : plan_(plan), calls_(calls), loop_(loop), body_(loop.blocks[1]) {}

  /// Appends to `before` the steps that must precede the loop.
  void run(int64_t trips, Block& before) {
    std::vector<WriteBack> found;
    for (size_t i = 0; i < body_.size(); ++i) {
      if (const std::optional<WriteBack> each = write_back_at(i)) found.push_back(*each);
    }
    if (found.empty()) return;
    if (trips % 2 != 0) append(with_own_temporaries(body_), before);
    for (WriteBack& each : found) {
      if (!plan_.is_copy(body_[each.step])) write_into_twin(each, before);
      twins_.push_back(each.from);
    }
    Block both = half(found, /*is_second=*/false);
    append(with_own_temporaries(half(found, /*is_second=*/true)), both);
    body_ = std::move(both);
    loop_.trips = trips / 2;
  }

 private:
  static void append(Block steps, Block& to) { std::ranges::move(steps, std::back_inserter(to)); }

  bool is_temporary(BufferId buffer) const {
    return plan_.buffers[buffer].space == proto::Place::SCRATCH && !touches(loop_, buffer);
  }

  const Nest* nest_of(const Step& step) const {
    const std::optional<Nest>& nest = plan_.kernels[step.kernel].nest;
    return step.kind == Step::Kind::call && nest && nest->accumulators.empty() ? &*nest : nullptr;
  }

  std::optional<WriteBack> write_back_at(size_t at) const {
    const Step& step = body_[at];
    if (step.kind != Step::Kind::call || step.uses.size() != 2 || step.uses[0].writes) return {};
    const WriteBack found{at, step.uses[0].buffer, step.uses[1].buffer};
    const auto is_writer = [&](const Step& other) { return writes(other, found.state); };
    const auto is_user = [&](const Step& other) { return touches(other, found.from); };
    const bool suits = plan_.buffers[found.from].bytes >= kSmallestState &&
                       is_temporary(found.from) && !is_temporary(found.state) &&
                       std::ranges::count_if(body_, is_writer) == 1 &&
                       std::ranges::none_of(std::span(body_).subspan(at + 1), is_user);
    if (!suits) return {};
    const bool is_whole =
        plan_.is_copy(step) && plan_.buffers[found.from].bytes == plan_.buffers[found.state].bytes;
    return is_whole || store_of_window(found) ? std::optional(found) : std::nullopt;
  }

  /// If one nest computes the window point by point as the write-back reads it, gives that step and
  /// the number of its store.
  std::optional<std::pair<size_t, size_t>> store_of_window(const WriteBack& back) const {
    const auto is_user = [&](const Step& other) { return touches(other, back.from); };
    const size_t at = std::ranges::find_if(body_, is_user) - body_.begin();
    const Nest *move = nest_of(body_[back.step]), *maker = nest_of(body_[at]);
    if (!move || !maker || std::ranges::count_if(body_, is_user) != 2 || move->nodes.size() != 1 ||
        move->nodes[0].op != ScalarOp::load || move->stores.size() != 1 ||
        move->extents != maker->extents ||
        2 * plan_.buffers[back.from].bytes < plan_.buffers[back.state].bytes) {
      return {};
    }
    const auto is_in_window = [&](const Address& address) {
      return address.buffer >= 0 && body_[at].uses[address.buffer].buffer == back.from;
    };
    if (std::ranges::count_if(maker->addresses, is_in_window) != 1) return {};
    const Address& read = move->addresses[move->nodes[0].value];
    for (size_t i = 0; i < maker->stores.size(); ++i) {
      const Address& to = maker->addresses[maker->stores[i].address];
      if (is_in_window(to) && to == Address{to.buffer, read.offset, read.strides} &&
          maker->nodes[maker->stores[i].node].type == move->nodes[0].type) {
        return std::pair(at, i);
      }
    }
    return {};
  }

  /// Has the window computed into a second array, which starts as a copy of the state. Nothing
  /// writes outside the window, so the two agree there.
  void write_into_twin(WriteBack& back, Block& before) {
    const auto [at, store] = store_of_window(back).value_or(std::pair(0, 0));
    const Nest& move = *nest_of(body_[back.step]);
    Nest maker = *nest_of(body_[at]);
    Address& to = maker.addresses[maker.stores[store].address];
    const Address& window = move.addresses[move.stores[0].address];
    to = {to.buffer, window.offset, window.strides};

    back.from = static_cast<BufferId>(plan_.buffers.size());
    plan_.buffers.push_back({.bytes = plan_.buffers[back.state].bytes});
    before.emplace_back(calls_.copy(back.state, back.from)).source = loop_.source;
    loop_.uses.push_back({back.from, true});
    std::vector<BufferId> buffers;
    for (const Use& use : body_[at].uses) buffers.push_back(use.buffer);
    buffers[to.buffer] = back.from;
    const uint32_t source = body_[at].source;
    body_[at] = calls_.nest(std::move(maker), buffers, plan_.kernels[body_[at].kernel].calls);
    body_[at].source = source;
  }

  /// One trip without its write-backs. The first trip leaves each state in its twin, and the second
  /// begins with the two names exchanged.
  Block half(std::span<const WriteBack> found, bool is_second) const {
    Block steps;
    for (size_t i = 0; i < body_.size(); ++i) {
      if (std::ranges::count(found, i, &WriteBack::step) > 0) continue;
      Names names;
      for (const auto& [at, twin, state] : found) {
        if ((i < at) == is_second) names.insert({{state, twin}, {twin, state}});
      }
      rename(std::span(&steps.emplace_back(body_[i]), 1), names);
    }
    return steps;
  }

  /// Temporaries that two trips shared would hold their memory throughout both.
  Block with_own_temporaries(Block steps) {
    Names names;
    for_each_step(steps, [&](const Step& step) {
      for (const Use& use : step.uses) {
        if (!is_temporary(use.buffer) || std::ranges::count(twins_, use.buffer) > 0) continue;
        if (names.emplace(use.buffer, plan_.buffers.size()).second) {
          plan_.buffers.push_back(Buffer(plan_.buffers[use.buffer]));
        }
      }
    });
    rename(steps, names);
    return steps;
  }

  static void rename(std::span<Step> steps, const Names& names) {
    for_each_step(steps, [&](Step& step) {
      for (Use& use : step.uses) {
        if (const auto name = names.find(use.buffer); name != names.end())
          use.buffer = name->second;
      }
    });
  }

  Plan& plan_;
  CallMaker& calls_;
  Step& loop_;
  Block& body_;
  std::vector<BufferId> twins_;
};

/// Only innermost loops are doubled, so that no step is repeated more than three times.
void double_loops_in(Block& block, Plan& plan, CallMaker& calls) {
  Block rewritten;
  for (Step& step : block) {
    for (Block& inner : step.blocks) double_loops_in(inner, plan, calls);
    const auto is_call = [](const Step& inner) { return inner.kind == Step::Kind::call; };
    if (const int64_t trips = step.trips.value_or(0);
        trips >= kFewestTrips && step.blocks[0].size() == 1 &&
        step.blocks[1].size() <= kLongestBody && std::ranges::all_of(step.blocks[1], is_call)) {
      LoopDoubler(plan, calls, step).run(trips, rewritten);
    }
    rewritten.push_back(std::move(step));
  }
  block = std::move(rewritten);
}

}  // namespace

void double_buffer_loops(Plan& plan) {
  CallMaker calls(plan);
  double_loops_in(plan.entry, plan, calls);
}

}  // namespace hlod::plan
