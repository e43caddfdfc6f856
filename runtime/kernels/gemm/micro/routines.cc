// The micro-kernels for plain factors. This file is compiled once for each instruction set, and
// HLOD_ROUTINES names the table to define.

#include "runtime/kernels/gemm/micro/arithmetic.h"
#include "runtime/kernels/gemm/micro/depthwise.h"
#include "runtime/kernels/gemm/micro/table.h"
#include "runtime/kernels/gemm/micro/vector.h"

namespace hlod::gemm {
namespace {

template <class T>
constexpr Routines<T> plain_routines() {
  Routines<T> routines = matrix_routines<Plain<T>>();
  routines.combine_rows = combine_rows<T>;
  routines.dot_columns = dot_columns<T>;
  add_depthwise_tiles(routines);
  return routines;
}

}  // namespace

constinit const RoutineSet HLOD_ROUTINES = {plain_routines<float>(), plain_routines<double>(),
                                            plain_routines<uint32_t>()};

}  // namespace hlod::gemm
