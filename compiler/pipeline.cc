#include "compiler/pipeline.h"

#include <fmt/core.h>

#include "compiler/backend/cuda/generation.h"
#include "compiler/backend/cuda/joining.h"
#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/canonical.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/planning.h"
#include "compiler/read/hlo_text/printer.h"
#include "support/error.h"

namespace hlod::compiler {
namespace {

enum class Leaves { module, plan, code, ptx };
enum class For { all_levels, optimised_levels, level_3 };

struct Phase {
  std::string_view name;
  For levels;
  Leaves leaves;
  int weight;  ///< Its usual share of a level 2 compile, in percent.
  void (*run)(Work&);
};

bool is_optimised(const Work& work) { return work.options.level != Level::eager; }

void place_buffers(Work& work) {
  plan::assign_memory(work.plan);
  plan::find_donations(work.plan);
}

constexpr Phase kPhases[] = {
    {"flatten", For::all_levels, Leaves::module, 2, [](Work& w) { passes::flatten(w.module); }},
    {"collectives", For::all_levels, Leaves::module, 1,
     [](Work& w) { passes::expand_collectives(w.module, w.options.replicas); }},
    // Before expansion, which would hide the dots and scatters that some rules look for.
    {"simplify", For::optimised_levels, Leaves::module, 3,
     [](Work& w) { passes::simplify(w.module); }},
    {"expand", For::all_levels, Leaves::module, 2, [](Work& w) { passes::expand(w.module); }},
    // Drops what the passes left dead, and gives the depth-first order that planning starts from.
    {"order", For::all_levels, Leaves::module, 1, [](Work& w) { hlo::canonicalize(w.module); }},
    {"plan", For::all_levels, Leaves::plan, 12,
     [](Work& w) {
       const plan::Fusing fusing = is_optimised(w) ? plan::Fusing::everything : plan::Fusing::views;
       w.plan = plan::lower(w.module, fusing, w.options.check_nan);
     }},
    // After fusion, so that every piece of a sum computes its own terms.
    {"sums", For::all_levels, Leaves::plan, 1, [](Work& w) { plan::split_long_sums(w.plan); }},
    // Before pipelines, since a kernel's vector layout decides how its work can be cut.
    {"choose", For::optimised_levels, Leaves::plan, 1,
     [](Work& w) {
       plan::choose_generated(w.plan, w.target, w.options.level == Level::o1 ? 0.01 : 0.001);
     }},
    {"tune", For::level_3, Leaves::plan, 200,
     [](Work& w) { plan::tune_generated(w.plan, w.target, w.on_progress); }},
    // Before memory, since the values inside a pipeline need none.
    {"pipelines", For::optimised_levels, Leaves::plan, 1,
     [](Work& w) { plan::form_pipelines(w.plan); }},
    {"memory", For::all_levels, Leaves::plan, 2, place_buffers},
    // After memory, which goes by the steps inside a loop.
    {"routines", For::optimised_levels, Leaves::plan, 1,
     [](Work& w) { plan::form_routines(w.plan); }},
    {"generate", For::optimised_levels, Leaves::code, 75,
     [](Work& w) { w.code = plan::generate_code(w.plan, w.target, w.on_progress); }},
};

/// For a GPU, these follow "sums".
constexpr Phase kGpuPhases[] = {
    {"lower", For::all_levels, Leaves::plan, 2, [](Work& w) { cuda::lower_calls(w.plan, *w.gpu); }},
    {"join", For::optimised_levels, Leaves::plan, 1, [](Work& w) { cuda::join_kernels(w.plan); }},
    {"memory", For::all_levels, Leaves::plan, 2, place_buffers},
    {"generate", For::all_levels, Leaves::ptx, 400,
     [](Work& w) {
       w.code =
           cuda::generate_program(w.plan, *w.gpu, w.options.assembler, w.kernels, w.on_progress);
     }},
};

std::vector<Phase> phases_of(const Work& work) {
  std::vector<Phase> phases(std::begin(kPhases), std::end(kPhases));
  if (!work.gpu) return phases;
  phases.erase(std::ranges::find(phases, "sums", &Phase::name) + 1, phases.end());
  phases.insert(phases.end(), std::begin(kGpuPhases), std::end(kGpuPhases));
  return phases;
}

void dump(const Work& work, Leaves what, const std::string& stem, const DumpListener& on_dump) {
  switch (what) {
    case Leaves::module: return on_dump(stem + ".hlo", hlo::to_text(work.module));
    case Leaves::plan: return on_dump(stem + ".plan", to_text(work.plan));
    case Leaves::code: return on_dump(stem + ".ll", plan::list_code(work.plan, work.target));
    case Leaves::ptx: return on_dump(stem + ".ptx", cuda::list_ptx(work.code));
  }
}

void verify(const Work& work, const Phase& phase, plan::Verifiable verifiable) {
  try {
    if (phase.leaves == Leaves::module) passes::verify(work.module);
    if (phase.leaves == Leaves::plan) plan::verify(work.plan, verifiable);
  } catch (const Error& error) {
    fail(Fault::internal, "verification failed after the phase '{}': {}", phase.name, error.what());
  }
}

}  // namespace

void run_pipeline(Work& work, const PhaseListener& on_phase, const DumpListener& on_dump) {
  if (on_dump) dump(work, Leaves::module, "00-read", on_dump);
  const auto is_due = [&](const Phase& phase) {
    if (phase.levels == For::level_3) return work.options.level == Level::o3;
    return phase.levels == For::all_levels || is_optimised(work);
  };
  const std::vector<Phase> phases = phases_of(work);
  double total = 0;
  for (const Phase& phase : phases) total += is_due(phase) ? phase.weight : 0;

  int number = 0;
  int done = 0;
  plan::Verifiable verifiable;
  for (const Phase& phase : phases) {
    if (!is_due(phase)) continue;
    if (on_phase) {
      work.on_progress = [&on_phase, &phase, done, total](double share) {
        on_phase(phase.name, (done + share * phase.weight) / total);
      };
      work.on_progress(0);
    }
    phase.run(work);
    done += phase.weight;
    if (on_dump) dump(work, phase.leaves, fmt::format("{:02}-{}", ++number, phase.name), on_dump);
    verifiable.offsets |= phase.name == "memory";
    verifiable.addresses &= phase.name != "lower";
    if (work.options.verify) verify(work, phase, verifiable);
  }
}

}  // namespace hlod::compiler
