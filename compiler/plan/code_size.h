#pragma once

#include <cstdint>

#include "runtime/nest.h"

// LLVM's time grows with the square of a function's size, so whatever puts more into one function
// has a limit: fusion, routines, unrolling. They all measure in plain arithmetic ops.

namespace hlod::plan {

/// Each array has a pointer, which competes for registers and may alias all the others.
inline constexpr int kArrayCodeSize = 3;

constexpr int code_size(ScalarOp op, bool on_integers) {
  // A sine branches to the library for huge angles, and every constant lives across each branch.
  if (op == ScalarOp::sin || op == ScalarOp::cos) return 20;
  // Integers are divided a lane at a time.
  if (on_integers && (op == ScalarOp::divide || op == ScalarOp::remainder)) return 30;
  return is_transcendental(op) ? 8 : 1;
}

inline int64_t code_size(const Nest& nest) {
  int64_t size = 0;
  for (const Node& node : nest.nodes) size += code_size(node.op, is_integer(node.type));
  return size;
}

}  // namespace hlod::plan
