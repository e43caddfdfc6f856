// The reference evaluator is the oracle of the compiler's tests. It runs the plainest loop for each
// op, on a module as it was read. It shares the readers and the IR with hlod, but no pass, kernel,
// arithmetic or conversion. Where HLO leaves a result open, it follows docs/ops.md and
// docs/numerics.md.
#pragma once

#include "compiler/ir/module.h"
#include "tests/reference/array.h"

namespace hlod::reference {

/// Runs one replica for each list of arguments, and returns the results of each. Tuples are
/// flattened depth first and tokens are left out, as in an executable.
///
/// Sums of floats are held wide and rounded once, which is the best that any order of terms can do.
/// Ops that have no one right answer, such as `rng` or `Eigh`, are refused.
std::vector<Arrays> evaluate(const hlo::Module& module, const std::vector<Arrays>& arguments);

}  // namespace hlod::reference
