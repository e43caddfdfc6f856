// Turns the module that was planned back into ordinary HLO, for people and for XLA's tools.
#pragma once

#include <map>
#include <vector>

#include "compiler/plan/fusion/fusion.h"
#include "proto/hlo.pb.h"

namespace hlod::compiler {

struct FusedModule {
  struct Position {
    hlo::ComputationId computation = hlo::kNone;
    hlo::Id id = hlo::kNone;
  };

  hlo::Module module;
  /// The instruction that does the work of each plan::Step::source, if any does.
  std::vector<Position> by_source;
  /// The entry's instructions that a framework sees, with the layouts that the module cannot hold.
  std::map<hlo::Id, const hlo_proto::Shape*> laid_out;
};

/// Makes a fusion of each group of several ops, and gives loops and branches their tuples again.
/// The entry gets the parameters and the result of `signature`, which must outlive the answer.
FusedModule show_fusions(hlo::Module planned, plan::FusionMode mode,
                         const hlo_proto::ProgramShape& signature);

}  // namespace hlod::compiler
