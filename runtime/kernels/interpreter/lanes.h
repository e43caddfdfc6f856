#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/kernels/interpreter/primitives.h"

// Helpers for writing primitives. Everything here has internal linkage, because the files that
// include it are compiled for different instruction sets.

namespace hlod {
namespace {

/// Makes a primitive that applies the stateless `Function` to each element of arrays of `In`.
template <class In, class Function>
Primitive lanewise(Function) {
  return [](void* out, const void* a, const void* b, const void* c, int64_t count) {
    const auto at = [](const void* lanes, int64_t i) { return static_cast<const In*>(lanes)[i]; };
    const auto lane = [&](int64_t i) {
      if constexpr (std::is_invocable_v<Function, In>) {
        return Function{}(at(a, i));
      } else if constexpr (std::is_invocable_v<Function, In, In>) {
        return Function{}(at(a, i), at(b, i));
      } else {
        return Function{}(at(a, i), at(b, i), at(c, i));
      }
    };
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) static_cast<decltype(lane(0))*>(out)[i] = lane(i);
  };
}

/// Calls `visit` with a zero of the matching C++ type. It returns null for a complex type, and for
/// one that is only stored, such as bf16.
template <class Visit>
auto with_real_type(ElementType type, const Visit& visit) -> decltype(visit(0.0F)) {
  switch (type) {
    case ElementType::s8: return visit(int8_t{});
    case ElementType::s16: return visit(int16_t{});
    case ElementType::s32: return visit(int32_t{});
    case ElementType::s64: return visit(int64_t{});
    case ElementType::pred:
    case ElementType::u8: return visit(uint8_t{});
    case ElementType::u16: return visit(uint16_t{});
    case ElementType::u32: return visit(uint32_t{});
    case ElementType::u64: return visit(uint64_t{});
    case ElementType::f32: return visit(float{});
    case ElementType::f64: return visit(double{});
    default: return nullptr;
  }
}

}  // namespace
}  // namespace hlod
