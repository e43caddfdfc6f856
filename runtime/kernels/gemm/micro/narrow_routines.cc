// The micro-kernels for words of narrow factors. This file is compiled once for each instruction
// set, and once more with AVX-512's instructions for such words. HLOD_ROUTINES names the table.

#include "runtime/kernels/gemm/micro/arithmetic.h"
#include "runtime/kernels/gemm/micro/table.h"

namespace hlod::gemm {

constinit const NarrowRoutineSet HLOD_ROUTINES = {matrix_routines<Bf16Pairs>(),
                                                  matrix_routines<ByteQuads>()};

}  // namespace hlod::gemm
