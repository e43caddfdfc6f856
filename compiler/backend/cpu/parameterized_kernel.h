// Turns some of a nest's numbers into arguments of its function, which are called immediates. Nests
// that differ only in those numbers then share their code.
#pragma once

#include <string>
#include <vector>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {

/// The `buffer` of an address that stands for an immediate. Its offset is the immediate's number.
inline constexpr int kImmediates = -2;

/// A nest whose scalar constants and offsets are immediates, and whose outermost extent is left to
/// the range of units that a call runs. Immediate i is the offset of address i, if that address is
/// a base. The constants follow.
struct ParameterizedKernel {
  Nest nest;
  VectorLayout layout;
  std::vector<Fold> folds;
  /// For each address, its base: the first address with the same buffer and strides. Its offset is
  /// relative to its base's, so they share a pointer.
  std::vector<int> bases;

  /// Two fingerprints are equal exactly when the code would be.
  std::string fingerprint() const;
};

ParameterizedKernel parameterize(const Nest& nest, const VectorLayout& layout,
                                 std::vector<uint64_t>& immediates);

}  // namespace hlod::cpu
