#pragma once

#include <string>
#include <vector>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {

/// The `buffer` of an address that stands for an immediate. Its offset is the immediate's number.
inline constexpr int kImmediates = -2;

/// A nest without the numbers that its code can just as well take as arguments, so that more
/// kernels are equal: scalar constants, offsets, and the extent that units count through last.
/// Immediate i is the offset of address i, if that leads; constants follow.
struct ParameterizedKernel {
  Nest nest;
  VectorLayout layout;
  std::vector<Fold> folds;
  /// For each address, the first that moves in step with it. Its offset counts from that one's.
  std::vector<int> bases;

  /// Equal exactly when the code is.
  std::string fingerprint() const;
};

ParameterizedKernel parameterize(const Nest& nest, const VectorLayout& layout,
                                 std::vector<uint64_t>& immediates);

}  // namespace hlod::cpu
