#pragma once

// The passes from module to module. compiler/pipeline.cc says in which order they run.

#include <span>

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// Inlines calls, takes tuples apart, and drops tokens and ops that change nothing. The result is
/// called a flat module, and all later passes take and return one. In a flat module:
///   - Parameters are arrays, and every root is a tuple of arrays.
///   - Any other tuple is the result of one op, and only get-tuple-element reads it.
///   - A while or an opt-barrier has an operand and a result for each array that it carries.
///   - A conditional has an s32 selector, and then the operands of each branch.
///
/// Side effects become data dependencies, so that no later pass needs to know of them. A call to
/// the host gains an effect token, a pred[], as its first operand and its first result, and a
/// foreign call with a side effect gains one as its last. The calls that have effects pass the
/// token from one to the next, through loops and branches too. The last token is an extra result of
/// the module, which the plan keeps to itself.
void flatten(hlo::Module& module);

/// Rewrites every collective as exchanges of chunks between this many replicas, and local ops.
void expand_collectives(hlo::Module& module, int replicas);

/// Gives each problem of linear algebra to hlod's kernels or to LAPACK, whichever is faster, and
/// whichever of the two the module names. If `avoids_lapack`, the kernels get all that they can do.
void choose_solvers(hlo::Module& module, bool avoids_lapack);

/// Returns the rules of simplify(), which make a module cheaper to run.
std::span<const Rule> simplifications();
void simplify(hlo::Module& module);

/// Rewrites the ops that have no kernel as ops that do. Afterwards no op reads or makes an empty
/// array, and dots, convolutions, pads and windows are in the canonical forms that their rules in
/// legalize/ describe.
void expand(hlo::Module& module);

/// Throws unless the module is well formed and flat. A failure is a bug in the last pass.
void verify(const hlo::Module& module);

}  // namespace hlod::passes
