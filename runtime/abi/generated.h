// How the runtime calls generated code for the CPU, and what that code may call in turn. This is a
// part of the kernel interface (see kernel.h).
#pragma once

#include <cstdint>

#include "runtime/abi/element_type.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

/// Copies a matrix of `rows` by `columns` elements, with each of its rows as a column. The strides
/// lie between rows. Unless `ahead` is 0, the matrix that lies so far on is prefetched. All are
/// counted in elements.
using Transpose = void (*)(void* to, int64_t to_stride, const void* from, int64_t from_stride,
                           int64_t rows, int64_t columns, int64_t ahead);

/// The functions of the kernel library that generated code calls.
struct Library {
  /// Computes an op of one or two floats, on `count` lanes.
  void (*compute)(void* out, const void* a, const void* b, int64_t count, ScalarOp op,
                  ElementType type);
  Transpose transposes[4];  ///< For elements of 1, 2, 4 and 8 bytes.
};

/// The signature of generated code for the CPU. It runs the units [begin, end). `immediates` holds
/// the constants and offsets that the compiler left out of the code, so that it could be shared.
using GeneratedFunction = void (*)(void* const* buffers, const uint64_t* immediates, int64_t begin,
                                   int64_t end, const Library* library);

}  // namespace hlod
