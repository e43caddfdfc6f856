// How the runtime calls generated code for the CPU, and what that code may call in turn. This is a
// part of the kernel interface (see kernel.h).
#pragma once

#include <cstdint>

#include "runtime/abi/element_type.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

/// Generated code calls this to have the kernel library compute an op of one or two floats, on
/// `count` lanes.
using LibraryFunction = void (*)(void* out, const void* a, const void* b, int64_t count,
                                 ScalarOp op, ElementType type);

/// The signature of generated code for the CPU. It runs the units [begin, end). `immediates` holds
/// the constants and offsets that the compiler left out of the code, so that it could be shared.
using GeneratedFunction = void (*)(void* const* buffers, const uint64_t* immediates, int64_t begin,
                                   int64_t end, LibraryFunction library);

}  // namespace hlod
