// Estimates how much code a nest becomes, counted in plain arithmetic ops.
//
// LLVM's time grows with the square of a function's size. So everything that puts more into one
// function has a limit in these terms: fusion, routines and unrolling.
#pragma once

#include <cstdint>

#include "runtime/abi/nest.h"

namespace hlod::plan {

/// Each array has a pointer, which competes for registers and may alias all the others.
inline constexpr int kArrayCodeSize = 3;
/// A loop in a routine is costly, since what is live around it is live in every block inside it.
inline constexpr int kLoopCodeSize = 50;
/// An index that is computed at run time is clamped, and may differ from lane to lane.
inline constexpr int kIndexCodeSize = 8;
/// reduce-precision works on the bits of its operand.
inline constexpr int kRoundingCodeSize = 16;

/// The size of an op whose result has this type. The figures come from timing the compiles of long
/// chains of each op.
inline int code_size(ScalarOp op, ElementType type) {
  const bool divides = op == ScalarOp::divide || op == ScalarOp::remainder;
  if (is_complex(type)) return divides || is_transcendental(op) ? 80 : 4;
  if (is_integer(type) && divides) return 30;  // They are divided a lane at a time.
  switch (op) {
    case ScalarOp::power: return 50;
    // These branch to the library for huge angles, and every constant lives across each branch.
    case ScalarOp::sin:
    case ScalarOp::cos: return 20;
    case ScalarOp::remainder:
    case ScalarOp::popcount:
    case ScalarOp::count_leading_zeros: return 8;
    default: break;
  }
  if (is_transcendental(op)) return 8;
  if (!is_float(type) || info(type).arithmetic == type) return 1;
  // These are rounded by hand. In a nest, a one-byte float's rounding has nodes of its own.
  return byte_size(type) > 1 ? 3 : op == ScalarOp::bitcast || op == ScalarOp::load ? 1 : 24;
}

inline int64_t code_size(const Nest& nest) {
  int64_t size = 0;
  for (const Node& node : nest.nodes) size += code_size(node.op, node.type);
  return size;
}

}  // namespace hlod::plan
