// The integer primitives that are not vectorised, and the lookup among all primitives.

#include "runtime/kernels/interpreter/primitives.h"

#include <bit>
#include <complex>
#include <cstring>

#include "runtime/kernels/interpreter/inexact_primitives.h"
#include "runtime/kernels/interpreter/lanes.h"
#include "runtime/kernels/interpreter/vector_primitives.h"
#include "support/error.h"

namespace hlod {
namespace {

template <class T>
T integer_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (std::make_unsigned_t<T> rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return result;
}

/// Division by zero and overflow give XLA's results.
template <class T>
Primitive integer_primitive(ScalarOp op) {
  using U = std::make_unsigned_t<T>;
  switch (op) {
    case ScalarOp::abs: return lanewise<T>([](T x) -> T { return x < 0 ? -U(x) : x; });
    case ScalarOp::sign: return lanewise<T>([](T x) -> T { return (x > 0) - (x < 0); });
    case ScalarOp::popcount: return lanewise<U>([](U x) -> U { return std::popcount(x); });
    case ScalarOp::count_leading_zeros:
      return lanewise<U>([](U x) -> U { return std::countl_zero(x); });
    case ScalarOp::divide:
      return lanewise<T>([](T a, T b) -> T {
        return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(-U(a)) : a / b;
      });
    case ScalarOp::remainder:
      return lanewise<T>([](T a, T b) -> T {
        return b == 0 ? a : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
      });
    case ScalarOp::power: return lanewise<T>([](T a, T b) { return integer_power(a, b); });
    default: return nullptr;
  }
}

void select_c128(void* out, const void* condition, const void* yes, const void* no, int64_t count) {
  using C = std::complex<double>;
  for (int64_t i = 0; i < count; ++i) {
    const void* chosen = static_cast<const uint8_t*>(condition)[i] ? yes : no;
    static_cast<C*>(out)[i] = static_cast<const C*>(chosen)[i];
  }
}

template <int kBytes>
void bitcast(void* out, const void* in, const void*, const void*, int64_t count) {
  std::memmove(out, in, count * kBytes);
}

Primitive scalar_primitive(ScalarOp op, ElementType result, ElementType input) {
  if (op == ScalarOp::select) return select_c128;
  if (op == ScalarOp::bitcast) {
    constexpr Primitive kBySize[] = {bitcast<1>, bitcast<2>, bitcast<4>, bitcast<8>, bitcast<16>};
    return kBySize[std::countr_zero<unsigned>(byte_size(result))];
  }
  return with_real_type(input, [&]<class T>(T) -> Primitive {
    if constexpr (std::is_integral_v<T>) return integer_primitive<T>(op);
    return nullptr;
  });
}

const VectorPrimitives& vector_primitives(Isa isa) {
  switch (isa) {
    case Isa::avx512: return vector_primitives_avx512;
    case Isa::avx2: return vector_primitives_avx2;
    case Isa::portable: break;
  }
  return vector_primitives_portable;
}

}  // namespace

Primitive find_primitive(Isa isa, ScalarOp op, ElementType result, ElementType input) {
  if (const Primitive found = vector_primitives(isa).primitive(op, result, input)) return found;
  if (const Primitive found = scalar_primitive(op, result, input)) return found;
  if (const Primitive found = inexact_primitive(isa, op, input)) return found;
  fail(Fault::internal, "the kernel library has no scalar op {} from {} to {}",
       static_cast<int>(op), info(input).name, info(result).name);
}

PlacedFold find_placed_fold(ScalarOp op, ElementType totals, ElementType values) {
  return vector_primitives(host_isa()).placed_fold(op, totals, values);
}

RowFold find_row_fold(ScalarOp op, ElementType type) {
  if (const RowFold found = vector_primitives(host_isa()).row_fold(op, type)) return found;
  fail(Fault::internal, "the kernel library cannot fold {} with scalar op {}", info(type).name,
       static_cast<int>(op));
}

}  // namespace hlod
