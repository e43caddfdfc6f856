#pragma once

// Chooses the micro-kernels for a product.

#include <cstdint>
#include <memory>

#include "runtime/abi/element_type.h"
#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"
#include "runtime/kernels/gemm/routines.h"
#include "support/error.h"

namespace hlod::gemm {

/// Calls make(routines) with the Routines<T> for this element type and instruction set.
template <class Make>
std::unique_ptr<Kernel> with_routines(uint32_t type, Isa isa, const Make& make) {
  const RoutineSet& set = isa == Isa::avx512 ? avx512_routines
                          : isa == Isa::avx2 ? avx2_routines
                                             : portable_routines;
  if (type == static_cast<uint32_t>(ElementType::f32)) return make(set.f32);
  if (type == static_cast<uint32_t>(ElementType::f64)) return make(set.f64);
  refuse("a matrix product or convolution has element type {}, and takes only f32 or f64", type);
}

}  // namespace hlod::gemm
