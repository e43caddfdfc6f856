// The functions that build, rewrite, check and write a plan. The pipeline calls the first two, and
// each back end calls those of the rest that suit its device.
#pragma once

#include <functional>

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/fusion.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

/// The most bytes of one array that one part of a pipeline may cover, so that it fits the L2 cache.
inline constexpr int64_t kLargestPipelinePart = int64_t{256} << 10;

/// Turns an expanded module into ordered steps, with updates done in place where they can be.
/// With `check_nan`, each op is followed by a step that fails the run if the op produced a NaN.
Plan lower(const hlo::Module& module, FusionMode fusion_mode, bool check_nan);

/// Makes each long sum of floats a sum of short ones, so that its rounding error stays small.
void split_long_sums(Plan& plan);

/// Has two arrays take turns as a counted loop's state, where each trip would copy one to the
/// other.
void double_buffer_loops(Plan& plan);

/// Joins consecutive calls into pipelines, whose intermediate values need no scratch memory.
void form_pipelines(Plan& plan);

/// Gives scratch buffers their offsets. Buffers share memory if their lifetimes do not overlap.
void assign_memory(Plan& plan);

/// Whether some block would gain from running independent steps at once.
bool has_steps_to_overlap(const Plan& plan);

/// Assigns the offsets again with a little more memory, so that fewer independent steps have to
/// wait for each other's.
void loosen_memory(Plan& plan);

/// Writes the dependencies of the steps in each block that gains from them.
void find_dependencies(Plan& plan);

/// Finds the results that could take over a parameter's memory if the caller donates it.
/// `is_kept` marks the parameters that no caller can donate.
void find_donations(Plan& plan, const std::vector<bool>& is_kept);

/// Makes one kernel of each loop whose steps are so short that calling them would take longer than
/// their work.
void form_routines(Plan& plan);

/// Throws if a step reads what no step has written, leaves a buffer's bounds, or overwrites a value
/// that is still needed. A failure is a bug in the phase that ran last.
void verify(const Plan& plan);

/// Throws if a call has no way to run: its kernel is not generated, not left to the host, and not
/// in the device's library.
void verify_runnable(const Plan& plan,
                     const std::function<bool(const proto::Kernel&)>& has_library_kernel);

/// Writes what a caller sees of the program: its parameters, results, scratch size and donations.
void write_signature(const Plan& plan, proto::Executable& executable);

/// Writes the steps, with the kernels and buffers that they use.
void write_steps(const Plan& plan, proto::Executable& executable);

}  // namespace hlod::plan
