// Does for a routine what parameterized_kernel.h does for a nest.
#pragma once

#include "compiler/backend/cpu/parameterized_kernel.h"
#include "compiler/plan/plan.h"

namespace hlod::cpu {

/// A routine whose nests are parameterized. Their constants are immediates, but their offsets stay
/// in the code, so that LLVM knows which element of a small array each one touches.
struct ParameterizedRoutine {
  struct Callee {
    ParameterizedKernel kernel;  ///< It is empty for a copy.
    int64_t units = 0;
    Ints offsets;                 ///< One for each address.
    int64_t first_immediate = 0;  ///< Where its immediates begin among the routine's.
  };

  const plan::Routine* routine = nullptr;
  std::vector<Callee> callees;

  /// Two fingerprints are equal exactly when the code would be.
  std::string fingerprint() const;
  int64_t nodes() const;
};

/// `layouts` has one entry for each callee. The routine must outlive the result.
ParameterizedRoutine parameterize(const plan::Routine& routine,
                                  std::span<const VectorLayout> layouts,
                                  std::vector<uint64_t>& immediates);

}  // namespace hlod::cpu
