#pragma once

// The helpers that the rewrites of linear algebra share.

#include <initializer_list>
#include <vector>

#include "compiler/ir/custom_calls.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {

/// Returns the batch dimensions of `a`, followed by `minor`.
Ints each_matrix(const Term& a, std::initializer_list<int64_t> minor);

/// Adds an instruction that returns these arrays, as a tuple if there are several.
Ids add_with_results(Builder& b, Instruction in, const std::vector<const Shape*>& results);
Ids custom_call(Builder& b, hlo::CustomCallKind kind, const std::vector<const Shape*>& results,
                Ids operands, Ints config = {});

/// Keeps one triangle and the diagonal, and makes the rest zero.
Term triangle(Builder& b, const Term& a, bool lower);

/// Fills with NaN the parts of `x` that belong to the problems of the batch that are not `ok`.
Term or_nan(Builder& b, const Term& ok, const Term& x);

/// Makes the result of HLO's `cholesky` from those of LAPACK's potrf.
Term finish_cholesky(Builder& b, const Term& factor, const Term& info, bool lower);

}  // namespace hlod::passes
