#include "compiler/explain/parallelism.h"

#include <algorithm>

#include "compiler/plan/plan.h"
#include "runtime/abi/cycles.h"
#include "runtime/kernels/library.h"

namespace hlod::compiler {
namespace {

/// The time that a plan takes on some number of cores.
class TimeModel {
 public:
  struct Cost {
    double work = 0, time = 0;
  };

  TimeModel(const plan::Plan& plan, std::string_view code, Isa isa, int cores)
      : plan_(plan), code_(code), isa_(std::min(isa, host_isa())), cores_(cores) {}

  Cost of(const plan::Block& block) {
    std::vector<double> ends;
    Cost all;
    for (const plan::Step& step : block) {
      double start = step.dependencies ? 0 : all.time;
      if (step.dependencies) {
        for (const int other : step.dependencies->after) start = std::max(start, ends[other]);
      }
      const Cost own = of(step);
      all.work += own.work;
      all.time = std::max(all.time, ends.emplace_back(start + own.time));
    }
    return {all.work, std::max(all.time, all.work / cores_)};
  }

 private:
  struct Work {
    int64_t cycles = 0, units = 1, threads_per_unit = 1;
  };

  /// A branch takes its costliest way.
  Cost of(const plan::Step& step) {
    if (step.kind == plan::Step::Kind::call) return shared(work_of(step.kernel));
    if (step.kind == plan::Step::Kind::pipeline) {
      Work rounds{.units = (step.parts + step.parts_at_once - 1) / step.parts_at_once};
      for (const plan::Step& stage : step.blocks[0]) rounds.cycles += work_of(stage.kernel).cycles;
      return shared(rounds);
    }
    Cost all;
    for (const plan::Block& block : step.blocks) {
      const Cost own = of(block);
      if (step.kind == plan::Step::Kind::loop) all = {all.work + own.work, all.time + own.time};
      if (own.work > all.work) all = own;
    }
    return {all.work * step.likely_trips(), all.time * step.likely_trips()};
  }

  /// The busiest thread takes the most units.
  Cost shared(Work work) const {
    const int64_t units = std::max<int64_t>(work.units, 1);
    const int64_t threads = std::min<int64_t>(count_chunks(units, work.cycles, cores_), cores_);
    const int64_t helpers = std::clamp<int64_t>(cores_ / threads, 1, work.threads_per_unit);
    const int64_t most = (units + threads - 1) / threads;
    const auto cycles = static_cast<double>(work.cycles);
    return {cycles, cycles * static_cast<double>(most) / static_cast<double>(units * helpers)};
  }

  Work work_of(plan::KernelId id) {
    const plan::Kernel& planned = plan_.kernels[id];
    const auto [entry, is_new] = kernels_.try_emplace(id, Work{planned.cycles});
    if (!is_new || planned.routine || planned.spec.has_foreign_call() ||
        planned.spec.has_exchange()) {
      return entry->second;
    }
    const std::unique_ptr<Kernel> kernel =
        planned.nest && !planned.generated ? make_interpreter(*planned.nest, isa_)
                                           : make_kernel(planned.spec, code_.data(), isa_, cores_);
    return entry->second = {kernel->cycles(), kernel->units(), kernel->threads_per_unit()};
  }

  const plan::Plan& plan_;
  std::string_view code_;
  Isa isa_;
  int cores_;
  std::map<plan::KernelId, Work> kernels_;
};

}  // namespace

Parallelism model_parallelism(const plan::Plan& plan, std::string_view code, Isa isa) {
  constexpr int kEndless = 4096;
  const auto [work, critical_path] = TimeModel(plan, code, isa, kEndless).of(plan.entry);
  Parallelism model{work, critical_path};
  for (const int cores : {16, 64}) {
    const double time = TimeModel(plan, code, isa, cores).of(plan.entry).time;
    model.speedups[cores] = time > 0 ? work / time : 1;
  }
  return model;
}

}  // namespace hlod::compiler
