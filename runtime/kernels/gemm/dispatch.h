#pragma once

// Chooses the micro-kernels for a product.

#include <cstdint>
#include <memory>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"
#include "runtime/kernels/gemm/routines.h"
#include "support/error.h"

namespace hlod::gemm {

/// `has_instruction` says whether the host has AVX-512's instruction for the words at hand.
inline const NarrowRoutineSet& narrow_routines(Isa isa, bool has_instruction) {
  if (isa == Isa::avx512) return has_instruction ? native_narrow_routines : avx512_narrow_routines;
  return isa == Isa::avx2 ? avx2_narrow_routines : portable_narrow_routines;
}

/// Calls make(routines) with the Routines<T> for this type of result and this instruction set.
template <class Make>
std::unique_ptr<Kernel> with_routines(uint32_t result, proto::Factors::Terms terms, Isa isa,
                                      const Make& make) {
  const auto type = static_cast<ElementType>(result);
  const RoutineSet& set = isa == Isa::avx512 ? avx512_routines
                          : isa == Isa::avx2 ? avx2_routines
                                             : portable_routines;
  if (terms == proto::Factors::PLAIN) {
    if (type == ElementType::f32) return make(set.f32);
    if (type == ElementType::f64) return make(set.f64);
    if (type == ElementType::s32) return make(set.s32);
  } else if (terms == proto::Factors::BF16_PAIRS && type == ElementType::f32) {
    return make(narrow_routines(isa, __builtin_cpu_supports("avx512bf16")).bf16_pairs);
  } else if (terms == proto::Factors::BYTE_QUADS && type == ElementType::s32) {
    return make(narrow_routines(isa, __builtin_cpu_supports("avx512vnni")).byte_quads);
  }
  refuse("a matrix product or convolution has element type {}, which does not suit its factors",
         result);
}

}  // namespace hlod::gemm
