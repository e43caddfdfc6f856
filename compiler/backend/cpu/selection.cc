#include <algorithm>
#include <map>

#include "compiler/plan/fusion/complex_parts.h"
#include "compiler/plan/planning.h"

namespace hlod::plan {
namespace {

/// Roughly what the interpreter spends on one call, beyond what machine code would.
double interpreter_overhead(const Kernel& kernel, const Nest& nest) {
  constexpr double kPerCall = 150, kPerNode = 40;
  // Long rows are filled or copied about as fast either way.
  const bool only_moves = nest.nodes.size() == 1 && nest.axes() > 0 && nest.extents.back() >= 32;
  return kPerCall + kPerNode * static_cast<double>(nest.nodes.size()) +
         (only_moves ? 0.5 : 4) * static_cast<double>(kernel.cycles);
}

std::vector<const Kernel*> generated_kernels(const Plan& plan) {
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : plan.kernels) {
    if (kernel.generated) kernels.push_back(&kernel);
  }
  return kernels;
}

double cycles_per_run(const Kernel& kernel) {
  return kernel.calls * static_cast<double>(kernel.cycles);
}

double cycles_per_run(const Plan& plan) {
  double total = 0;
  for (const Kernel& kernel : plan.kernels) total += cycles_per_run(kernel);
  return total;
}

}  // namespace

void choose_generated(Plan& plan, const Target& target, double negligible_share) {
  const double total = cycles_per_run(plan);
  for (Kernel& kernel : plan.kernels) {
    if (!kernel.nest ||
        kernel.calls * interpreter_overhead(kernel, *kernel.nest) < negligible_share * total) {
      continue;
    }
    if (!target.can_generate(*kernel.nest)) {
      std::optional<Nest> real = in_real_parts(*kernel.nest);
      if (!real || !target.can_generate(*real)) continue;
      kernel.nest = std::move(*real);
    }
    kernel.generated = true;
    kernel.parts = target.parts(*kernel.nest);
  }
}

void tune_generated(Plan& plan, Target& target, const Target::Progress& on_progress) {
  // Starting a run takes thousands of cycles, which would hide any gain on a smaller kernel.
  constexpr double kSmallestShare = 0.002, kFewestCycles = 1000;
  const double least = std::max(kSmallestShare * cycles_per_run(plan), kFewestCycles);
  std::map<KernelId, Ints> buffer_bytes;
  for_each_step(plan.entry, [&](const Step& step) {
    if (step.kind != Step::Kind::call) return;
    const Kernel& kernel = plan.kernels[step.kernel];
    if (!kernel.generated || cycles_per_run(kernel) < least) return;
    const auto [entry, is_new] = buffer_bytes.try_emplace(step.kernel);
    if (!is_new) return;
    for (const Use& use : step.uses) entry->second.push_back(plan.buffers[use.buffer].bytes);
  });
  double done = 0;
  for (const auto& [id, bytes] : buffer_bytes) {
    Kernel& kernel = plan.kernels[id];
    if (!kernel.nest) continue;
    target.tune(*kernel.nest, bytes);
    kernel.parts = target.parts(*kernel.nest);
    if (on_progress) on_progress(++done / static_cast<double>(buffer_bytes.size()));
  }
}

std::string generate_code(Plan& plan, const Target& target, const Target::Progress& on_progress) {
  Target::Code code = target.generate(generated_kernels(plan), on_progress);
  auto spec = code.kernels.begin();
  for (Kernel& kernel : plan.kernels) {
    if (kernel.generated) *kernel.spec.mutable_generated() = std::move(*spec++);
  }
  return std::move(code.bytes);
}

std::string list_code(const Plan& plan, const Target& target) {
  return target.listing(generated_kernels(plan));
}

}  // namespace hlod::plan
