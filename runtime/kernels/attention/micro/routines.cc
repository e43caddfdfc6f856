// The table of attention's vector loops. This file is compiled once for each instruction set, and
// HLOD_ROUTINES names the table to define.

#include "runtime/kernels/attention/routines.h"

#include "runtime/kernels/attention/micro/products.h"
#include "runtime/kernels/attention/micro/softmax.h"

namespace hlod::attention {

constinit const Routines HLOD_ROUTINES = {.widen = widen,
                                          .extremes = extremes,
                                          .transpose = transpose,
                                          .multiply = multiply,
                                          .scale = scale,
                                          .blend = blend,
                                          .hide = hide,
                                          .weigh = weigh,
                                          .weigh_backward = weigh_backward,
                                          .score_rows = score_rows,
                                          .weigh_rows = weigh_rows,
                                          .mix_rows = mix_rows};

}  // namespace hlod::attention
