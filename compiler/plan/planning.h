#pragma once

#include <string>

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/fusion.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/target.h"

// The stages of planning, in the order in which they run.

namespace hlod::plan {

/// The most bytes of one array that a part of a pipeline may cover: a share of the L2 cache.
inline constexpr int64_t kLargestPipelinePart = int64_t{256} << 10;

/// Turns an expanded module into ordered steps, with updates done in place where they can be.
/// With `check_nan`, a step follows each op to fail the run if that op made a NaN.
Plan lower(const hlo::Module& module, FusionMode fusion_mode, bool check_nan);

/// Makes each long sum of floats a sum of short ones, so that its error does not grow with it.
void split_long_sums(Plan& plan);

/// Marks the nests that are worth machine code. One stays interpreted if that slows the whole
/// program by less than `negligible_share`: code costs millions of cycles to make, and most of a
/// training step's distinct nests are tiny.
void choose_generated(Plan& plan, const Target& target, double negligible_share);

/// Has the target time other ways to run the generated kernels that matter most.
void tune_generated(Plan& plan, Target& target, const Target::Progress& on_progress);

/// Joins runs of calls into pipelines, and takes their intermediate values out of scratch memory.
void form_pipelines(Plan& plan);

/// Gives scratch buffers their offsets, sharing memory between those whose lives do not overlap.
void assign_memory(Plan& plan);

/// Finds the results that could take a donated parameter's memory.
void find_donations(Plan& plan);

/// Makes one kernel of each loop whose steps are so short that calling them would take longer.
void form_routines(Plan& plan);

/// How much of a plan can be verified.
struct Verifiable {
  bool offsets = false;  ///< Scratch buffers have their offsets.
  /// Every nest does every access at every point. A GPU's nests skip the points that fail a test.
  bool addresses = true;
};

/// Throws if a step reads what no step has written, leaves a buffer's bounds, or shares memory with
/// a value that is still needed. A failure is a bug in the last stage.
void verify(const Plan& plan, Verifiable verifiable);

/// Fills in the specs of the generated kernels, and gives the code that they point into.
std::string generate_code(Plan& plan, const Target& target, const Target::Progress& on_progress);

/// The same kernels, in the target's own notation.
std::string list_code(const Plan& plan, const Target& target);

/// Fills in the fields of `executable` that describe the program.
void write_program(const Plan& plan, proto::Executable& executable);

}  // namespace hlod::plan
