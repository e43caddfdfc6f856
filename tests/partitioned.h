// Runs a module that has been partitioned as a framework asks for it. Arguments are cut and results
// put together by the signature alone, so that is checked too.
#pragma once

#include "tests/harness.h"

namespace hlod::testing {

/// Describes the first device whose tiles are not those of what the reference evaluator computes
/// for `plain` on whole arrays, or returns "". The padding of the arguments' tiles is junk.
std::string partitioned_disagreement(std::string_view module, const compiler::Options& options,
                                     std::string_view plain,
                                     compiler::KernelStore* kernels = nullptr);

}  // namespace hlod::testing
