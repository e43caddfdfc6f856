// Finds which steps of a block must wait for which, so that the runtime can run the others at once.
// A step waits for those that write what it reads, and for those that use memory that it
// overwrites.

#include <algorithm>
#include <map>

#include "compiler/plan/planning.h"
#include "runtime/abi/cycles.h"

namespace hlod::plan {
namespace {

/// Who last wrote, and has since read, each stretch of some memory.
class UseMap {
 public:
  /// Notes a use by `step`, and appends the steps that it must wait for.
  void use(int64_t begin, int64_t end, bool writes, int step, std::vector<int>& after) {
    const auto last = split_at(end), first = split_at(begin);
    for (auto stretch = first; stretch != last; ++stretch) {
      auto& [writer, readers] = stretch->second;
      after.push_back(writer);
      if (writes) after.insert(after.end(), readers.begin(), readers.end());
      if (readers.empty() || readers.back() != step) readers.push_back(step);
    }
    if (!writes || first == last) return;
    first->second = {step};
    stretches_.erase(std::next(first), last);
  }

 private:
  struct Users {
    int writer = -1;
    std::vector<int> readers;
  };

  std::map<int64_t, Users>::iterator split_at(int64_t position) {
    const auto within = std::prev(stretches_.upper_bound(position));
    return stretches_.try_emplace(within, position, within->second);
  }

  std::map<int64_t, Users> stretches_{{INT64_MIN, {}}};  ///< By where each begins.
};

/// Without `offsets`, it takes every scratch buffer to have memory of its own.
std::vector<Step::Dependencies> dependencies_in(const Plan& plan, const Block& block,
                                                bool offsets) {
  UseMap scratch, results, replica;
  // A result may lie in any parameter of its size. So it waits for their readers, and the next such
  // result for it.
  std::map<int64_t, std::vector<int>> by_size;
  std::vector<Step::Dependencies> all(block.size());
  for (int number = 0; number < std::ssize(block); ++number) {
    auto& [after, if_in_place] = all[number];
    const std::span step(&block[number], 1);
    for_each_step(step, [&](const Step& inner) {
      for (const Use& use : inner.uses) {
        const Buffer& buffer = plan.buffers[use.buffer];
        const int64_t at = offsets ? buffer.at : use.buffer;
        if (buffer.space == proto::Place::SCRATCH) {
          scratch.use(at, at + (offsets ? buffer.bytes : 1), use.writes, number, after);
        } else if (buffer.space == proto::Place::PARAMETER) {
          by_size[buffer.bytes].push_back(number);
        } else if (buffer.space == proto::Place::RESULT) {
          results.use(buffer.at, buffer.at + 1, use.writes, number, after);
          if (!use.writes) continue;
          const std::vector<int> earlier = std::exchange(by_size[buffer.bytes], {number});
          if_in_place.insert(if_in_place.end(), earlier.begin(), earlier.end());
        }
      }
      // Every replica must make its exchanges in one order, and the user's code may mind too.
      if (inner.kind != Step::Kind::call) return;
      const proto::Kernel& spec = plan.kernels[inner.kernel].spec;
      if (spec.has_exchange() || spec.has_host_call() || spec.has_foreign_call() ||
          spec.has_nan_check()) {
        replica.use(0, 1, /*writes=*/true, number, after);
      }
    });
    for (std::vector<int>* list : {&after, &if_in_place}) {
      std::erase_if(*list, [&](int other) { return other < 0 || other == number; });
      std::ranges::sort(*list);
      list->erase(std::ranges::unique(*list).begin(), list->end());
    }
  }
  return all;
}

/// A rough time for a step on a machine of many cores, where an exchange takes none.
double likely_time(const Plan& plan, const Step& step) {
  constexpr int64_t kCores = 16;
  double cycles = 0;
  if (step.kind == Step::Kind::call) {
    const Kernel& kernel = plan.kernels[step.kernel];
    const bool splits_finely = kernel.nest || kernel.spec.has_matmul() ||
                               kernel.spec.has_convolution() || kernel.spec.has_copy();
    const int64_t units = splits_finely ? kCores : std::min(kernel.parts, kCores);
    if (!kernel.spec.has_exchange())
      cycles = static_cast<double>(kernel.cycles) / count_chunks(units, kernel.cycles, kCores);
  }
  for (const Block& inner : step.blocks) {
    for (const Step& each : inner) cycles += likely_time(plan, each);
  }
  return cycles * step.likely_trips();
}

bool exchanges(const Plan& plan, const Step& step) {
  return step.kind == Step::Kind::call && plan.kernels[step.kernel].spec.has_exchange();
}

/// Returns a block's dependencies if they would save time, and else nothing.
std::vector<Step::Dependencies> worthwhile_dependencies(const Plan& plan, const Block& block,
                                                        bool offsets) {
  constexpr double kLeastShare = 0.05, kLeastCycles = 4 * kCyclesPerChunk;
  // Brief steps are never handed to another thread, so they count for nothing.
  std::vector<double> times;
  double in_order = 0;
  for (const Step& step : block) {
    const double time = likely_time(plan, step);
    times.push_back(time < kCyclesPerChunk ? 0 : time);
    in_order += times.back();
  }
  if (block.size() < 2 || in_order < kLeastCycles) return {};
  std::vector<Step::Dependencies> all = dependencies_in(plan, block, offsets);
  if (std::ranges::any_of(block, [&](const Step& step) { return exchanges(plan, step); }))
    return all;
  for (size_t number = 0; number < all.size(); ++number) {
    double start = 0;
    for (const int other : all[number].after) start = std::max(start, times[other]);
    times[number] += start;
  }
  const double saved = in_order - std::ranges::max(times);
  return saved < std::max(kLeastShare * in_order, kLeastCycles) ? std::vector<Step::Dependencies>()
                                                                : all;
}

template <class Steps, class Visit>
void for_each_block(Steps& entry, const Visit& visit) {
  visit(entry);
  for_each_step(entry, [&](auto& step) {
    if (step.kind != Step::Kind::pipeline) std::ranges::for_each(step.blocks, visit);
  });
}

}  // namespace

bool has_steps_to_overlap(const Plan& plan) {
  bool has_any = false;
  for_each_block(plan.entry, [&](const Block& block) {
    has_any = has_any || !worthwhile_dependencies(plan, block, /*offsets=*/false).empty();
  });
  return has_any;
}

void find_dependencies(Plan& plan) {
  for_each_block(plan.entry, [&](Block& block) {
    std::vector<Step::Dependencies> all = worthwhile_dependencies(plan, block, /*offsets=*/true);
    for (size_t number = 0; number < all.size(); ++number)
      block[number].dependencies = std::move(all[number]);
  });
}

}  // namespace hlod::plan
