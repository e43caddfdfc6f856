// Steps come depth first from the results, so none runs before it is needed, or before a barrier
// that it waits for. A step that frees as much as it takes moves up, and runs as soon as it can.
//
// Where that still holds much memory, a second order is tried: it takes each step's deepest operand
// first, and also moves up the few steps that together free memory. The lower peak wins.

#include "compiler/plan/memory/schedule.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace hlod::plan {
namespace {

using Order = std::vector<int>;

/// A block's steps and the values between them, each numbered from 0.
struct Dependencies {
  struct Task {
    std::vector<int> values;  ///< One for each of the step's uses.
    std::vector<int> predecessors, successors;
    bool is_copy = false;
    bool may_vanish = false;  ///< It is a copy whose source could be overwritten.
  };
  struct Storage {
    int64_t bytes = 0;  ///< It is zero unless the order decides how long it is held.
    std::vector<int> users;
  };

  Dependencies(const Plan& plan, const Block& block, BufferId first_owned,
               std::span<const BufferId> kept)
      : steps(block.size()) {
    std::unordered_map<BufferId, int> numbers;
    std::vector<int> last_writers;
    for (int step = 0; step < std::ssize(block); ++step) {
      steps[step].is_copy = plan.is_copy(block[step]);
      steps[step].may_vanish =
          steps[step].is_copy &&
          plan.buffers[block[step].uses[0].buffer].space == proto::Place::SCRATCH;
      for (const Use& use : block[step].uses) {
        const auto [entry, is_new] = numbers.try_emplace(use.buffer, values.size());
        if (is_new) {
          const Buffer& buffer = plan.buffers[use.buffer];
          const bool owned = use.buffer >= first_owned && buffer.space == proto::Place::SCRATCH;
          values.push_back({owned ? buffer.bytes : 0});
          last_writers.push_back(-1);
        }
        // Every write of a buffer comes before its reads, so the last writer is all to wait for.
        int& writer = last_writers[entry->second];
        if (writer >= 0 && writer != step) {
          steps[writer].successors.push_back(step);
          steps[step].predecessors.push_back(writer);
        }
        if (use.writes) writer = step;
        values[entry->second].users.push_back(step);
        steps[step].values.push_back(entry->second);
      }
    }
    for (const BufferId buffer : kept) {
      if (numbers.contains(buffer)) values[numbers[buffer]].bytes = 0;
    }
  }

  /// No order has a lower peak than the memory of the largest step.
  double least_peak() const {
    double largest = 0;
    for (const Task& step : steps) {
      double bytes = 0;
      for (const int value : step.values) bytes += static_cast<double>(values[value].bytes);
      largest = std::max(largest, bytes);
    }
    return largest;
  }

  std::vector<Task> steps;
  std::vector<Storage> values;
};

/// Orders the steps depth first, taking each step's deepest operand first. Otherwise the shallow
/// operands would be held while the deep one is computed.
Order deepest_first(const Dependencies& graph) {
  std::vector<int> depths;
  std::vector<std::vector<int>> waiting;  // Each step's predecessors, the deepest last.
  for (const Dependencies::Task& step : graph.steps) {
    std::vector<int>& before =
        waiting.emplace_back(step.predecessors.rbegin(), step.predecessors.rend());
    std::ranges::stable_sort(before, {}, [&](int other) { return depths[other]; });
    depths.push_back(before.empty() ? 0 : depths[before.back()] + 1);
  }
  Order order, path;
  std::vector<bool> seen(graph.steps.size());
  for (int last = 0; last < std::ssize(graph.steps); ++last) {
    if (graph.steps[last].successors.empty()) path.push_back(last);
    while (!path.empty()) {
      std::vector<int>& before = waiting[path.back()];
      if (before.empty()) {
        order.push_back(path.back());
        path.pop_back();
        continue;
      }
      if (!seen[before.back()]) path.push_back(before.back());
      seen[before.back()] = true;
      before.pop_back();
    }
  }
  return order;
}

struct Schedule {
  Order order;
  double peak_bytes = 0;  ///< A sum of sizes may not fit an integer.
};

class Scheduler {
 public:
  Scheduler(const Dependencies& graph, bool looks_ahead)
      : graph_(graph), looks_ahead_(looks_ahead), done_(graph.steps.size()) {
    for (const auto& step : graph.steps) waiting_for_.push_back(step.predecessors.size());
    for (const auto& value : graph.values) uses_left_.push_back(value.users.size());
  }

  Schedule run(const Order& lazy) && {
    for (const int step : lazy) {
      emit_and_free(step);
      while (!nearly_dead_.empty()) {
        const int value = nearly_dead_.back();
        nearly_dead_.pop_back();
        const Order rest = steps_that_free(value);
        if (growth(rest) < 0) std::ranges::for_each(rest, [&](int next) { emit_and_free(next); });
      }
    }
    return std::move(schedule_);
  }

 private:
  /// These bound the work for each step, and so keep the whole linear.
  static constexpr size_t kMostReaders = 32, kMostUsesLeft = 4, kMostUsesAhead = 64;

  bool is_ready(int step) const { return !done_[step] && waiting_for_[step] == 0; }
  bool is_unborn(int value) const { return uses_left_[value] == graph_.values[value].users.size(); }
  double bytes(int value) const { return static_cast<double>(graph_.values[value].bytes); }

  /// How many more bytes are held once these steps have run.
  double growth(std::span<const int> steps) {
    double grown = 0;
    for (const int step : steps) {
      for (const int value : graph_.steps[step].values) {
        if (is_unborn(value)) grown += bytes(value);
        if (--uses_left_[value] == 0) grown -= bytes(value);
      }
    }
    for (const int step : steps) {
      for (const int value : graph_.steps[step].values) ++uses_left_[value];
    }
    return grown;
  }

  Order steps_that_free(int value) const {
    return uses_left_[value] == 0 ? Order{} : with_predecessors(graph_.values[value].users);
  }

  /// Returns those of these steps that remain, each after the steps that it waits for, or nothing
  /// if those are many.
  Order with_predecessors(std::span<const int> wanted) const {
    Order steps;
    size_t uses = 0;
    const auto add = [&](int step) {
      if (done_[step] || std::ranges::count(steps, step) > 0) return;
      steps.push_back(step);
      uses += graph_.steps[step].values.size();
    };
    std::ranges::for_each(wanted, add);
    for (size_t next = 0; next < steps.size(); ++next) {
      if (uses > kMostUsesAhead) return {};
      std::ranges::for_each(graph_.steps[steps[next]].predecessors, add);
    }
    std::ranges::sort(steps);
    return steps;
  }

  /// Runs the step, and then each that it makes ready and that takes no more than it frees.
  void emit_and_free(int step) {
    if (!done_[step]) emit(step);
    while (!candidates_.empty()) {
      const int candidate = candidates_.back();
      candidates_.pop_back();
      const Dependencies::Task& task = graph_.steps[candidate];
      if (task.may_vanish && uses_left_[task.values[0]] > 1) continue;
      if (is_ready(candidate) && growth({&candidate, 1}) <= 0) emit(candidate);
    }
  }

  void emit(int step) {
    // A copy disappears if it is the last to read its source, so other readers go first.
    const auto is_copy = [&](int other) { return graph_.steps[other].is_copy; };
    if (is_copy(step)) {
      const std::vector<int>& readers = graph_.values[graph_.steps[step].values[0]].users;
      for (const int reader : std::span(readers).last(std::min(readers.size(), kMostReaders))) {
        if (is_ready(reader) && !is_copy(reader)) append(reader);
        if (!graph_.steps[step].may_vanish) continue;
        const Order early = with_predecessors({&reader, 1});
        if (std::ranges::any_of(early, is_copy)) continue;
        for (const int next : early) append(next);
      }
    }
    append(step);
  }

  void append(int step) {
    done_[step] = true;
    double freed = 0;
    for (const int value : graph_.steps[step].values) {
      if (is_unborn(value)) held_bytes_ += bytes(value);
      const size_t left = --uses_left_[value];
      if (left == 0) freed += bytes(value);
      if (looks_ahead_ && left <= kMostUsesLeft && bytes(value) > 0) nearly_dead_.push_back(value);
      if (left != 1) continue;
      const std::vector<int>& users = graph_.values[value].users;
      const auto last = std::ranges::find_if(users, [&](int user) { return !done_[user]; });
      if (last != users.end()) candidates_.push_back(*last);
    }
    schedule_.peak_bytes = std::max(schedule_.peak_bytes, held_bytes_);
    held_bytes_ -= freed;
    const std::vector<int>& successors = graph_.steps[step].successors;
    for (auto next = successors.rbegin(); next != successors.rend(); ++next) {
      if (--waiting_for_[*next] == 0) candidates_.push_back(*next);
    }
    schedule_.order.push_back(step);
  }

  const Dependencies& graph_;
  bool looks_ahead_;
  std::vector<bool> done_;
  std::vector<size_t> waiting_for_;  ///< How many steps each step still waits for.
  std::vector<size_t> uses_left_;    ///< How many uses each value still has.
  std::vector<int> candidates_;      ///< Steps that may now free memory.
  std::vector<int> nearly_dead_;     ///< Values that a few more steps may free.
  double held_bytes_ = 0;
  Schedule schedule_;
};

}  // namespace

Block schedule(const Plan& plan, Block block, BufferId first_owned,
               std::span<const BufferId> kept) {
  // The given order is the one that fusion planned for, so another must be clearly better.
  constexpr double kWorthwhileShare = 0.8, kNegligibleBytes = 256 << 10;
  const Dependencies graph(plan, block, first_owned, kept);
  Order given(block.size());
  std::iota(given.begin(), given.end(), 0);
  Schedule best = Scheduler(graph, /*looks_ahead=*/false).run(given);
  const double wanted = best.peak_bytes * kWorthwhileShare;
  if (best.peak_bytes > kNegligibleBytes && wanted > graph.least_peak()) {
    Schedule frugal = Scheduler(graph, /*looks_ahead=*/true).run(deepest_first(graph));
    if (frugal.peak_bytes < wanted) best = std::move(frugal);
  }
  Block ordered;
  ordered.reserve(block.size());
  for (const int step : best.order) ordered.push_back(std::move(block[step]));
  return ordered;
}

}  // namespace hlod::plan
