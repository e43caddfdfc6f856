#include "compiler/backend/cpu/selection.h"

#include <algorithm>
#include <map>

#include "compiler/plan/fusion/complex_parts.h"

namespace hlod::cpu {
namespace {

/// Roughly what the interpreter spends on one call, beyond what machine code would.
double interpreter_overhead(const plan::Kernel& kernel, const Nest& nest) {
  constexpr double kPerCall = 150, kPerNode = 40;
  // Long rows are filled or copied about as fast either way.
  const auto is_in_order = [](const Address& at) { return std::abs(at.strides.back()) <= 1; };
  const bool only_moves = nest.nodes.size() == 1 && nest.axes() > 0 && nest.extents.back() >= 32 &&
                          std::ranges::all_of(nest.addresses, is_in_order);
  return kPerCall + kPerNode * static_cast<double>(nest.nodes.size()) +
         (only_moves ? 0.5 : 4) * static_cast<double>(kernel.cycles);
}

double cycles_per_run(const plan::Kernel& kernel) {
  return kernel.calls * static_cast<double>(kernel.cycles);
}

double cycles_per_run(const plan::Plan& plan) {
  double total = 0;
  for (const plan::Kernel& kernel : plan.kernels) total += cycles_per_run(kernel);
  return total;
}

/// Adds up how often each kernel is called, if a loop of unknown length takes `guess` trips.
void count_calls(const plan::Block& block, double times, int64_t guess,
                 std::vector<double>& calls) {
  for (const plan::Step& step : block) {
    if (step.kind == plan::Step::Kind::call) calls[step.kernel] += times;
    const int64_t trips = step.kind == plan::Step::Kind::loop ? step.trips.value_or(guess) : 1;
    for (const plan::Block& inner : step.blocks)
      count_calls(inner, times * static_cast<double>(trips), guess, calls);
  }
}

/// Marks the nests that would slow the program too much if they were interpreted. Those that are
/// left may each cost `share` of its time, and a fixed multiple of that in all.
void mark_costly(const plan::Plan& plan, int64_t guess, double share, std::vector<bool>& costly) {
  constexpr double kSharesInAll = 50;
  std::vector<double> calls(plan.kernels.size());
  count_calls(plan.entry, 1, guess, calls);
  double total = 0;
  std::vector<std::pair<double, size_t>> overheads;
  for (size_t i = 0; i < calls.size(); ++i) {
    const plan::Kernel& kernel = plan.kernels[i];
    total += calls[i] * static_cast<double>(kernel.cycles);
    if (kernel.nest)
      overheads.emplace_back(calls[i] * interpreter_overhead(kernel, *kernel.nest), i);
  }
  std::ranges::sort(overheads);
  double spent = 0;
  for (const auto& [overhead, kernel] : overheads) {
    spent += overhead;
    if (overhead >= share * total || spent >= kSharesInAll * share * total) costly[kernel] = true;
  }
}

}  // namespace

void choose_generated(plan::Plan& plan, const CodeGenerator& generator, double negligible_share) {
  // A solver's loop may end at once or run for long. The choice has to suit both.
  constexpr int64_t kFewTrips = 2, kManyTrips = 100;
  std::vector<bool> costly(plan.kernels.size());
  for (const int64_t guess : {kFewTrips, kManyTrips})
    mark_costly(plan, guess, negligible_share, costly);
  for (size_t i = 0; i < costly.size(); ++i) {
    if (!costly[i]) continue;
    plan::Kernel& kernel = plan.kernels[i];
    if (std::optional<Nest> wider = with_runs_as_elements(*kernel.nest)) kernel.nest = *wider;
    if (!generator.can_generate(*kernel.nest)) {
      std::optional<Nest> real = plan::in_real_parts(*kernel.nest);
      if (!real || !generator.can_generate(*real)) continue;
      kernel.nest = std::move(*real);
    }
    kernel.generated = true;
    kernel.parts = generator.parts(*kernel.nest);
  }
}

void tune_generated(plan::Plan& plan, CodeGenerator& generator,
                    const compiler::ProgressListener& on_progress) {
  // Starting a run takes thousands of cycles, which would hide any gain on a smaller kernel.
  constexpr double kSmallestShare = 0.002, kFewestCycles = 1000;
  const double least = std::max(kSmallestShare * cycles_per_run(plan), kFewestCycles);
  std::map<plan::KernelId, Ints> buffer_bytes;
  for_each_step(plan.entry, [&](const plan::Step& step) {
    if (step.kind != plan::Step::Kind::call) return;
    const plan::Kernel& kernel = plan.kernels[step.kernel];
    if (!kernel.generated || cycles_per_run(kernel) < least) return;
    const auto [entry, is_new] = buffer_bytes.try_emplace(step.kernel);
    if (!is_new) return;
    for (const plan::Use& use : step.uses) entry->second.push_back(plan.buffers[use.buffer].bytes);
  });
  double done = 0;
  for (const auto& [id, bytes] : buffer_bytes) {
    plan::Kernel& kernel = plan.kernels[id];
    if (!kernel.nest) continue;
    generator.tune(*kernel.nest, bytes);
    kernel.parts = generator.parts(*kernel.nest);
    if (on_progress) on_progress(++done / static_cast<double>(buffer_bytes.size()));
  }
}

}  // namespace hlod::cpu
