#pragma once

#include "compiler/backend/cpu/parameterized_kernel.h"
#include "compiler/plan/plan.h"

namespace hlod::cpu {

/// A routine whose nests are general kernels. Their constants stay arguments, but their offsets are
/// part of the code, so that it is known which element of a small array each one touches.
struct ParameterizedRoutine {
  struct Callee {
    ParameterizedKernel kernel;  ///< Empty for a copy.
    int64_t units = 0;
    Ints offsets;                 ///< By address.
    int64_t first_immediate = 0;  ///< Of its own, among the routine's.
  };

  const plan::Routine* routine = nullptr;
  std::vector<Callee> callees;

  /// Equal exactly when the code is.
  std::string fingerprint() const;
  int64_t nodes() const;
};

/// `layouts` has one for each work. The routine must outlive the result.
ParameterizedRoutine parameterize(const plan::Routine& routine,
                                  std::span<const VectorLayout> layouts,
                                  std::vector<uint64_t>& immediates);

}  // namespace hlod::cpu
