// A call costs some tens of cycles, which is more than the work of a step in a loop over scalars or
// short vectors. Such a loop becomes one kernel, whose code also keeps its state in registers.

#include <algorithm>
#include <map>

#include "compiler/plan/code_size.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

/// A kernel that takes longer may be worth sharing between threads.
constexpr int64_t kLongestKernelCycles = 20'000;
/// If a loop's kernels take longer than this on average, calling them costs under a tenth of its
/// time.
constexpr double kLongestMeanCycles = 500;
constexpr int64_t kLargestCode = 1500;

struct Tally {
  bool is_possible = true;
  int64_t code_size = 0;
  double calls = 0, cycles = 0;
};

/// Adds to the tally a step that runs so many times.
void count(const Plan& plan, const Step& step, double times, Tally& tally) {
  if (step.kind == Step::Kind::call) {
    const Kernel& kernel = plan.kernels[step.kernel];
    tally.is_possible &=
        (kernel.generated || plan.is_copy(step)) && kernel.cycles <= kLongestKernelCycles;
    tally.code_size += kernel.nest ? code_size(*kernel.nest) : 1;
    tally.calls += times;
    tally.cycles += times * static_cast<double>(kernel.cycles);
  }
  tally.is_possible &= step.kind != Step::Kind::pipeline;
  if (step.kind == Step::Kind::loop) tally.code_size += kLoopCodeSize;
  for (const Block& block : step.blocks) {
    for (const Step& inner : block) {
      if (tally.is_possible && tally.code_size <= kLargestCode) {
        count(plan, inner, times * step.likely_trips(), tally);
      }
    }
  }
}

class RoutineMaker {
 public:
  explicit RoutineMaker(Plan& plan) : plan_(plan) {}

  /// Returns the call that replaces the loop.
  Step make(Step loop, const Tally& tally, double times) && {
    for (const Use& use : loop.uses) slot_of(use.buffer, /*is_shared=*/true);
    call_.source = loop.source;
    routine_.steps.push_back(std::move(loop));
    for_each_step(routine_.steps, [&](Step& step) {
      if (step.kind == Step::Kind::call) step.kernel = work_of(step.kernel);
      for (Use& use : step.uses) {
        use.buffer = slot_of(use.buffer, plan_.buffers[use.buffer].space != proto::Place::SCRATCH);
        const int argument = routine_.slots[use.buffer].argument;
        if (step.kind == Step::Kind::call && use.writes) {
          routine_.slots[use.buffer].is_written = true;
          if (argument >= 0) call_.uses[argument].writes = true;
        }
      }
    });
    call_.kernel = static_cast<KernelId>(plan_.kernels.size());
    plan_.kernels.push_back({.routine = std::move(routine_),
                             .generated = true,
                             .cycles = static_cast<int64_t>(std::min(tally.cycles / times, 1e15)),
                             .calls = times});
    return std::move(call_);
  }

 private:
  /// A buffer that the loop does not share with the outside lives only within one trip.
  int slot_of(BufferId buffer, bool is_shared) {
    const auto [entry, is_new] = slots_.try_emplace(buffer, routine_.slots.size());
    if (!is_new) return entry->second;
    Routine::Slot& slot = routine_.slots.emplace_back(Routine::Slot{plan_.buffers[buffer].bytes});
    if (is_shared || !slot.is_held()) {
      slot.argument = static_cast<int>(call_.uses.size());
      call_.uses.push_back({buffer});
    }
    return entry->second;
  }

  int work_of(KernelId id) {
    const auto [entry, is_new] = callees_.try_emplace(id, routine_.callees.size());
    const Kernel& kernel = plan_.kernels[id];
    if (is_new) routine_.callees.push_back({kernel.nest, kernel.spec.copy().bytes()});
    return entry->second;
  }

  Plan& plan_;
  Routine routine_;
  Step call_;
  std::map<BufferId, int> slots_;
  std::map<KernelId, int> callees_;
};

void form_routines(Plan& plan, Block& block, double times) {
  for (Step& step : block) {
    if (step.kind == Step::Kind::loop) {
      Tally tally;
      count(plan, step, times, tally);
      if (tally.is_possible && tally.code_size <= kLargestCode && tally.calls > 0 &&
          tally.cycles <= kLongestMeanCycles * tally.calls) {
        step = RoutineMaker(plan).make(std::move(step), tally, times);
      }
    }
    for (Block& inner : step.blocks) form_routines(plan, inner, times * step.likely_trips());
  }
}

}  // namespace

void form_routines(Plan& plan) {
  form_routines(plan, plan.entry, 1);
  std::vector<bool> is_called(plan.kernels.size());
  for_each_step(plan.entry, [&](const Step& step) {
    if (step.kind == Step::Kind::call) is_called[step.kernel] = true;
  });
  for (size_t id = 0; id < plan.kernels.size(); ++id) plan.kernels[id].generated &= is_called[id];
}

}  // namespace hlod::plan
