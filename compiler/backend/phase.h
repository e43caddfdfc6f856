// A phase is one step of a compile. The pipeline's own phases and a back end's have the same form.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/backend/kernel_store.h"
#include "compiler/ir/module.h"
#include "compiler/options.h"
#include "compiler/plan/plan.h"

namespace hlod::compiler {

/// Is told the share of some work that is done, from 0 to 1. It may be called on any thread, but on
/// one at a time. It may be empty.
using ProgressListener = std::function<void(double share)>;

/// What the phases work on. The first ones rewrite the module, the next build and rewrite the plan,
/// and the last generates the code.
struct CompileState {
  Options options;                 ///< They have been resolved.
  hlo::Module module;              ///< It starts in canonical form.
  KernelStore* kernels = nullptr;  ///< If it is null, every kernel is compiled afresh.
  /// The work on the fixed arguments alone, once that has been split off the module.
  std::optional<hlo::Module> preparation;
  plan::Plan plan;
  std::string code;              ///< The code section of the executable.
  ProgressListener on_progress;  ///< Takes the progress of the phase that is running.

  /// Marks the parameters that outlast a run: the fixed arguments, and the preparation's results.
  std::vector<bool> kept_parameters() const {
    std::vector<bool> is_kept(plan.parameters.size());
    for (const int position : options.fixed) is_kept[position] = true;
    if (preparation) {
      const hlo::Computation& entry = preparation->entry();
      std::fill_n(is_kept.rbegin(), entry[entry.root].operands.size(), true);
    }
    return is_kept;
  }
};

/// The part of the state that a phase changes, which is what gets dumped and verified after it.
enum class Output { module, plan, code };

struct Phase {
  std::string_view name;  ///< Users see it in progress reports and in the names of dumps.
  Level lowest_level;     ///< The phase is skipped below this level.
  Output output;
  int weight;  ///< Its usual time, where a whole compile for the CPU at level 2 takes 100.
  std::function<void(CompileState&)> run;
};

}  // namespace hlod::compiler
