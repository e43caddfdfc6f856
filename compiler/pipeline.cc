#include "compiler/pipeline.h"

#include <fmt/core.h>

#include "compiler/attention/passes.h"
#include "compiler/ir/canonical.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/planning.h"
#include "compiler/prepare/split.h"
#include "compiler/products/arrange.h"
#include "compiler/read/hlo_text/printer.h"
#include "support/error.h"

namespace hlod::compiler {
namespace {

/// This phase is skipped unless there are fixed arguments.
constexpr std::string_view kSplit = "split";

/// The phases that take a module as far as a plan, for every target. Those that follow are listed
/// in backend/cpu/cpu_backend.cc and backend/cuda/cuda_backend.cc.
std::vector<Phase> shared_phases() {
  return {
      {"flatten", Level::eager, Output::module, 2,
       [](CompileState& s) { passes::flatten(s.module); }},
      {"collectives", Level::eager, Output::module, 1,
       [](CompileState& s) { passes::expand_collectives(s.module, s.options.replicas); }},
      {"solvers", Level::eager, Output::module, 1,
       [](CompileState& s) {
         // A GPU's program makes no foreign calls, and LAPACK's bits are not portable.
         const auto* cpu = std::get_if<CpuTarget>(&s.options.target);
         passes::choose_solvers(s.module, /*avoids_lapack=*/!cpu || cpu->isa == Isa::portable);
       }},
      // This precedes "expand", which would hide the dots and scatters that some rules look for.
      {"simplify", Level::o1, Output::module, 3,
       [](CompileState& s) { passes::simplify(s.module); }},
      {"attention", Level::eager, Output::module, 1,
       [](CompileState& s) {
         const bool has_kernel = std::holds_alternative<CpuTarget>(s.options.target);
         // A check for NaN must name the module's own ops.
         const bool may_fuse = s.options.level != Level::eager && !s.options.check_nan;
         if (has_kernel && may_fuse) passes::find_attention(s.module);
         passes::legalize_attention(s.module, has_kernel);
       }},
      {"expand", Level::eager, Output::module, 2,
       [](CompileState& s) { passes::expand(s.module); }},
      {"products", Level::eager, Output::module, 1,
       [](CompileState& s) { products::arrange(s.module, s.options); }},
      // This drops what the passes left dead, and gives the depth-first order that planning needs.
      {"order", Level::eager, Output::module, 1,
       [](CompileState& s) { hlo::canonicalize(s.module); }},
      // This follows "products", so that the preparation gets the ops that put the operands of
      // library kernels into their forms.
      {kSplit, Level::eager, Output::module, 1,
       [](CompileState& s) { s.preparation = prepare::split(s.module, s.options.fixed); }},
      {"plan", Level::eager, Output::plan, 12,
       [](CompileState& s) {
         s.plan = plan::lower(s.module, fusion_mode_at(s.options.level), s.options.check_nan);
       }},
      // This follows fusion, so that each piece of a sum computes its own terms.
      {"sums", Level::eager, Output::plan, 1,
       [](CompileState& s) { plan::split_long_sums(s.plan); }},
  };
}

void dump(const CompileState& state, const Backend& backend, Output output, const std::string& stem,
          const DumpListener& on_dump) {
  switch (output) {
    case Output::module: return on_dump(stem + ".hlo", hlo::to_text(state.module));
    case Output::plan: return on_dump(stem + ".plan", to_text(state.plan));
    case Output::code: {
      const auto [extension, text] = backend.list_code(state);
      return on_dump(fmt::format("{}.{}", stem, extension), text);
    }
  }
}

void verify(const CompileState& state, const Backend& backend, const Phase& phase) try {
  switch (phase.output) {
    case Output::module: return passes::verify(state.module);
    case Output::plan: return plan::verify(state.plan);
    case Output::code:
      return plan::verify_runnable(
          state.plan, [&](const proto::Kernel& spec) { return backend.has_library_kernel(spec); });
  }
} catch (const Error& error) {
  fail(Fault::internal, "verification failed after the phase '{}': {}", phase.name, error.what());
}

void run_phases(std::span<const Phase> phases, CompileState& state, const Backend& backend,
                const PhaseListener& on_phase, const DumpListener& on_dump) {
  double total = 0;
  for (const Phase& phase : phases) total += phase.weight;

  int number = 0;
  int done = 0;
  for (const Phase& phase : phases) {
    if (on_phase) {
      state.on_progress = [&on_phase, &phase, done, total](double share) {
        on_phase(phase.name, (done + share * phase.weight) / total);
      };
      state.on_progress(0);
    }
    phase.run(state);
    done += phase.weight;
    if (on_dump) {
      dump(state, backend, phase.output, fmt::format("{:02}-{}", ++number, phase.name), on_dump);
    }
    if (state.options.verify) verify(state, backend, phase);
  }
}

}  // namespace

plan::FusionMode fusion_mode_at(Level level) {
  return level == Level::eager ? plan::FusionMode::views : plan::FusionMode::everything;
}

std::vector<Phase> phases_for(const Options& options, Backend& backend) {
  std::vector<Phase> phases = shared_phases();
  std::ranges::move(backend.phases(), std::back_inserter(phases));
  std::erase_if(phases, [&](const Phase& phase) {
    return options.level < phase.lowest_level || (phase.name == kSplit && options.fixed.empty());
  });
  return phases;
}

void run_pipeline(CompileState& state, Backend& backend, const PhaseListener& on_phase,
                  const DumpListener& on_dump) {
  if (on_dump) dump(state, backend, Output::module, "00-read", on_dump);
  run_phases(phases_for(state.options, backend), state, backend, on_phase, on_dump);
}

void plan_and_generate(CompileState& state, Backend& backend, const DumpListener& on_dump) {
  std::vector<Phase> phases = phases_for(state.options, backend);
  // The passes have no work left, but the last one gives the module its dump and its verification.
  std::erase_if(phases, [](const Phase& phase) {
    return phase.output == Output::module && phase.name != "order";
  });
  run_phases(phases, state, backend, {}, on_dump);
}

}  // namespace hlod::compiler
