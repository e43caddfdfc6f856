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
  const bool only_moves = nest.nodes.size() == 1 && nest.axes() > 0 && nest.extents.back() >= 32;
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

}  // namespace

void choose_generated(plan::Plan& plan, const CodeGenerator& generator, double negligible_share) {
  const double total = cycles_per_run(plan);
  for (plan::Kernel& kernel : plan.kernels) {
    if (!kernel.nest ||
        kernel.calls * interpreter_overhead(kernel, *kernel.nest) < negligible_share * total) {
      continue;
    }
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
