// This file is compiled once for each instruction set. It calls builtins instead of the standard
// library's inline functions, or else the linker might use the AVX-512 copies of those everywhere.

#include "runtime/kernels/interpreter/vector_primitives.h"

#include <limits>

#include "runtime/abi/elementary.h"
#include "runtime/kernels/interpreter/lanes.h"
#include "runtime/kernels/interpreter/narrow_folds.h"
#include "runtime/kernels/interpreter/placed_folds.h"

namespace hlod {
namespace {

template <class T>
struct Hardware {
  using Native = T;
  using Real = T;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  static T real(T value) { return value; }
  static Bits bits(Bits value) { return value; }
  static Bits bits_of(T value) { return __builtin_bit_cast(Bits, value); }
  static T from_bits(Bits value) { return __builtin_bit_cast(T, value); }
  static T select(bool condition, T yes, T no) { return condition ? yes : no; }
  static T multiply_add(T a, T b, T c) {
#ifdef __FMA__
    return sizeof(T) == 4 ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c);
#else
    return a * b + c;
#endif
  }
};

template <class T>
Elementary<Hardware<T>> elementary() {
  return Elementary<Hardware<T>>({});
}

template <class T>
T square_root(T x) {
  return sizeof(T) == 4 ? __builtin_sqrtf(x) : __builtin_sqrt(x);
}

/// Returns the maximum or minimum. It is NaN if either operand is, and +0 counts as above -0.
template <class T, bool kMaximum>
T extreme(T a, T b) {
  const T one = (kMaximum ? b < a : a < b) ? a : b;
  if constexpr (std::is_integral_v<T>) {
    return one;
  } else {
    using H = Hardware<T>;
    const T other = (kMaximum ? a < b : b < a) ? b : a;
    const auto bits =
        kMaximum ? H::bits_of(one) & H::bits_of(other) : H::bits_of(one) | H::bits_of(other);
    return __builtin_isunordered(a, b) ? a + b : H::from_bits(bits);
  }
}

/// Integer arithmetic is done in this type, where it wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

/// Calls `use` with the function of an op that is associative and commutative.
template <class T, class Use>
auto with_monoid(ScalarOp op, const Use& use) {
  const auto add = [](T a, T b) -> T { return Wrapping<T>(a) + Wrapping<T>(b); };
  switch (op) {
    case ScalarOp::add: return use(add);
    case ScalarOp::multiply: return use([](T a, T b) -> T { return Wrapping<T>(a) * b; });
    case ScalarOp::maximum: return use([](T a, T b) { return extreme<T, true>(a, b); });
    case ScalarOp::minimum: return use([](T a, T b) { return extreme<T, false>(a, b); });
    default: break;
  }
  if constexpr (std::is_unsigned_v<T>) {
    if (op == ScalarOp::bit_and) return use([](T a, T b) -> T { return a & b; });
    if (op == ScalarOp::bit_or) return use([](T a, T b) -> T { return a | b; });
    if (op == ScalarOp::bit_xor) return use([](T a, T b) -> T { return a ^ b; });
  }
  return decltype(use(add)){};
}

/// Computes a sine or cosine. The vector loop leaves a huge angle unchanged, and a second loop
/// gives it to the C library.
template <class T, bool kSine>
void wave(void* out, const void* in, const void*, const void*, int64_t count) {
  constexpr T kLimit = kLargestAngle<T>;
  T* const lanes = static_cast<T*>(out);
  typename Hardware<T>::Bits any_huge = 0;
#pragma omp simd reduction(| : any_huge)
  for (int64_t i = 0; i < count; ++i) {
    const T x = static_cast<const T*>(in)[i];
    const bool huge = (x >= kLimit) | (x <= -kLimit);
    const T y = kSine ? elementary<T>().sin(x) : elementary<T>().cos(x);
    any_huge |= huge;
    lanes[i] = huge ? x : y;
  }
  for (int64_t i = 0; any_huge && i < count; ++i) {
    if (lanes[i] < kLimit && lanes[i] > -kLimit) continue;
    lanes[i] = kSine ? __builtin_sin(lanes[i]) : __builtin_cos(lanes[i]);
  }
}

/// Gives the bits of fmod, which is exact but works a bit of the quotient at a time. Where the
/// quotient is a modest whole number, one multiply-add in f64 is exact too.
template <class T>
void remainders(void* out, const void* dividends, const void* divisors, const void*,
                int64_t count) {
#ifdef __FMA__
  constexpr double kLargestQuotient = 0x1p50;
#else
  constexpr double kLargestQuotient = sizeof(T) == 4 ? 0x1p28 : 0;
#endif
  // With smaller operands, the result might be a denormal.
  constexpr double kLeast = sizeof(T) == 4 ? 0x1p-100 : 0x1p-900;
  const auto is_easy = [](T a, T b) -> bool {
    const double x = __builtin_fabs(a), y = __builtin_fabs(b);
    return ((x >= kLeast) | (Hardware<T>::bits_of(a) == 0)) & (y >= kLeast) &
           (y < __builtin_inf()) & (x < y * kLargestQuotient);
  };
  const auto easy = [](T a, T b) -> T {
    const double x = __builtin_fabs(a), y = __builtin_fabs(b);
    // The division may have rounded up to the next whole number.
    const double rest = Hardware<double>::multiply_add(-__builtin_trunc(x / y), y, x);
    return __builtin_copysign(rest < 0 ? rest + y : rest, a);
  };
  const T *a = static_cast<const T*>(dividends), *b = static_cast<const T*>(divisors);
  T* const lanes = static_cast<T*>(out);
  int64_t hard = 0;
#pragma omp simd reduction(| : hard)
  for (int64_t i = 0; i < count; ++i) hard |= is_easy(a[i], b[i]) ? 0 : 1;
  if (hard == 0) return lanewise<T>(easy)(out, a, b, nullptr, count);
  for (int64_t i = 0; i < count; ++i) {
    lanes[i] = is_easy(a[i], b[i]) ? easy(a[i], b[i])
               : sizeof(T) == 4    ? __builtin_fmodf(a[i], b[i])
                                   : __builtin_fmod(a[i], b[i]);
  }
}

Primitive single_primitive(ScalarOp op) {
  switch (op) {
    case ScalarOp::erf: return lanewise<float>([](float x) { return elementary<float>().erf(x); });
    case ScalarOp::power:
      return lanewise<float>(
          [](float x, float y) -> float { return elementary<double>().power_of_singles(x, y); });
    default: return nullptr;
  }
}

template <class T>
Primitive float_primitive(ScalarOp op) {
  using H = Hardware<T>;
  constexpr auto kMagnitude = ~typename H::Bits{0} >> 1;
  switch (op) {
    case ScalarOp::abs: return lanewise<T>([](T x) { return H::bits_of(x) & kMagnitude; });
    case ScalarOp::negate: return lanewise<T>([](T x) { return -x; });
    // The product keeps a zero or a NaN, and turns a denormal into the zero that it compares as.
    case ScalarOp::sign:
      return lanewise<T>([](T x) -> T { return x > 0 ? 1 : x < 0 ? -1 : x * 0; });
    case ScalarOp::is_finite: return lanewise<T>([](T x) -> uint8_t { return x - x == 0; });
    case ScalarOp::sqrt: return lanewise<T>([](T x) { return square_root(x); });
    case ScalarOp::rsqrt: return lanewise<T>([](T x) { return 1 / square_root(x); });
    case ScalarOp::exp: return lanewise<T>([](T x) { return elementary<T>().exp(x); });
    case ScalarOp::expm1: return lanewise<T>([](T x) { return elementary<T>().expm1(x); });
    case ScalarOp::log: return lanewise<T>([](T x) { return elementary<T>().log(x); });
    case ScalarOp::log1p: return lanewise<T>([](T x) { return elementary<T>().log1p(x); });
    case ScalarOp::logistic: return lanewise<T>([](T x) { return elementary<T>().logistic(x); });
    case ScalarOp::tanh: return lanewise<T>([](T x) { return elementary<T>().tanh(x); });
#ifdef __FMA__
    case ScalarOp::sin: return wave<T, true>;
    case ScalarOp::cos: return wave<T, false>;
    case ScalarOp::fused_multiply_add: return float_primitive<T>(ScalarOp::multiply_add);
#endif
    case ScalarOp::floor:
      return lanewise<T>(
          [](T x) -> T { return sizeof(T) == 4 ? __builtin_floorf(x) : __builtin_floor(x); });
    case ScalarOp::divide: return lanewise<T>([](T a, T b) { return a / b; });
    case ScalarOp::remainder: return remainders<T>;
    case ScalarOp::multiply_add:
      return lanewise<T>([](T a, T b, T c) { return H::multiply_add(a, b, c); });
    default: return sizeof(T) == 4 ? single_primitive(op) : nullptr;
  }
}

template <class T>
Primitive bit_primitive(ScalarOp op) {
  constexpr T kBits = 8 * sizeof(T);
  switch (op) {
    case ScalarOp::negate: return lanewise<T>([](T x) -> T { return -x; });
    case ScalarOp::bit_not: return lanewise<T>([](T x) -> T { return ~x; });
    case ScalarOp::shift_left:
      return lanewise<T>([](T x, T by) -> T { return by < kBits ? Wrapping<T>(x) << by : 0; });
    case ScalarOp::shift_right_logical:
      return lanewise<T>([](T x, T by) -> T { return by < kBits ? x >> by : 0; });
    case ScalarOp::shift_right_arithmetic:
      return lanewise<T>([](T x, T by) -> T {
        return static_cast<std::make_signed_t<T>>(x) >> (by < kBits ? by : kBits - 1);
      });
    default: return nullptr;
  }
}

template <class T>
Primitive arithmetic_primitive(ScalarOp op) {
  switch (op) {
    case ScalarOp::subtract: return lanewise<T>([](T a, T b) -> T { return Wrapping<T>(a) - b; });
    case ScalarOp::equal: return lanewise<T>([](T a, T b) -> uint8_t { return a == b; });
    case ScalarOp::not_equal: return lanewise<T>([](T a, T b) -> uint8_t { return a != b; });
    default: break;
  }
  if (const Primitive found = with_monoid<T>(op, [](auto f) { return lanewise<T>(f); })) {
    return found;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return float_primitive<T>(op);
  } else {
    return bit_primitive<T>(op);
  }
}

/// Signed integers share the code of the unsigned, wherever the bits come out the same.
template <class T>
using SignBlind = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                              std::type_identity<T>>::type;

template <class T>
Primitive real_primitive(ScalarOp op) {
  switch (op) {
    case ScalarOp::less: return lanewise<T>([](T a, T b) -> uint8_t { return a < b; });
    case ScalarOp::less_equal: return lanewise<T>([](T a, T b) -> uint8_t { return a <= b; });
    case ScalarOp::maximum: return lanewise<T>([](T a, T b) { return extreme<T, true>(a, b); });
    case ScalarOp::minimum: return lanewise<T>([](T a, T b) { return extreme<T, false>(a, b); });
    default: return arithmetic_primitive<SignBlind<T>>(op);
  }
}

template <class T>
void select(void* out, const void* condition, const void* yes, const void* no, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T a = static_cast<const T*>(yes)[i];
    const T b = static_cast<const T*>(no)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(condition)[i] ? a : b;
  }
}

template <class From, class To>
Primitive conversion() {
  return lanewise<From>([](From x) -> To {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      constexpr To kLowest = std::numeric_limits<To>::min();
      constexpr To kHighest = std::numeric_limits<To>::max();
      if (x != x) return 0;
      if (x <= static_cast<From>(kLowest)) return kLowest;
      if (x >= static_cast<From>(kHighest)) return kHighest;
    }
    return static_cast<To>(x);
  });
}

template <class From>
Primitive conversion_to(ElementType result) {
  if (result == ElementType::pred) return lanewise<From>([](From x) -> uint8_t { return x != 0; });
  return with_real_type(result, []<class To>(To) {
    return conversion<From, std::conditional_t<std::is_integral_v<From>, SignBlind<To>, To>>();
  });
}

Primitive bf16_conversion(ElementType result) {
  using H = Hardware<float>;
  if (result == ElementType::f32) {
    return lanewise<uint16_t>([](uint16_t x) { return static_cast<uint32_t>(x) << 16; });
  }
  return lanewise<float>([](float x) -> uint16_t {
    const uint32_t bits = H::bits_of(x);
    return (x != x ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  });
}

/// A half's denormals are whole multiples of 2^-24, which is the last bit of a float near 0.5.
Primitive f16_conversion(ElementType result) {
  using H = Hardware<float>;
  constexpr uint32_t kRebias = (127 - 15) << 23;
  constexpr uint32_t kOneHalf = 126 << 23;
  if (result == ElementType::f32) {
    return lanewise<uint16_t>([](uint32_t x) {
      const uint32_t size = x & 0x7fff;
      const uint32_t denormal = H::bits_of(H::from_bits(kOneHalf + size) - 0.5F);
      const uint32_t normal = (size << 13) + (size < 0x7c00 ? kRebias : 2 * kRebias);
      return (x & 0x8000) << 16 | (size < 0x400 ? denormal : normal);
    });
  }
  return lanewise<float>([](float x) -> uint16_t {
    const uint32_t size = H::bits_of(x) & 0x7fffffff;
    const uint32_t denormal = H::bits_of(H::from_bits(size) + 0.5F) - kOneHalf;
    const uint32_t normal = (size - kRebias + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t rounded = size < kRebias + (1 << 23) ? denormal
                             : normal < 0x7c00          ? normal
                                                        : 0x7c00;
    return (H::bits_of(x) >> 16 & 0x8000) | (x != x ? 0x7e00 : rounded);
  });
}

/// Parts are read one by one, since GCC does not vectorise loads of structures.
void c64_abs(void* out, const void* in, const void*, const void*, int64_t count) {
  const auto* z = static_cast<const float*>(in);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const double x = z[2 * i], y = z[2 * i + 1];
    const bool infinite = (x * x == __builtin_inf()) | (y * y == __builtin_inf());
    static_cast<float*>(out)[i] = infinite ? __builtin_inf() : square_root(x * x + y * y);
  }
}

Primitive primitive(ScalarOp op, ElementType result, ElementType input) {
  using enum ElementType;
  if (op == ScalarOp::select) {
    switch ((info(result).bits + 7) / 8) {
      case 1: return select<uint8_t>;
      case 2: return select<uint16_t>;
      case 4: return select<uint32_t>;
      case 8: return select<uint64_t>;
      default: return nullptr;
    }
  }
  if (op == ScalarOp::abs && input == c64) return c64_abs;
  if (op != ScalarOp::convert) {
    return with_real_type(input, [&]<class T>(T) { return real_primitive<T>(op); });
  }
  const ElementType other = input == f32 ? result : result == f32 ? input : f32;
  if (other == bf16) return bf16_conversion(result);
  if (other == f16) return f16_conversion(result);
  return with_real_type(input, [&]<class T>(T) { return conversion_to<T>(result); });
}

template <class T, class Combine>
void fold_rows(void* totals, const void* values, int64_t rows, int64_t columns) {
  constexpr int kWays = 16;
  for (int64_t row = 0; row < rows; ++row) {
    const T* value = static_cast<const T*>(values) + row * columns;
    T total = static_cast<T*>(totals)[row];
    int64_t done = 0;
    if (columns >= kWays) {
      T ways[kWays];
      __builtin_memcpy(ways, value, sizeof ways);
      for (done = kWays; done + kWays <= columns; done += kWays) {
#pragma omp simd
        for (int i = 0; i < kWays; ++i) ways[i] = Combine{}(ways[i], value[done + i]);
      }
#pragma omp simd
      for (int i = 0; i < 4; ++i) {
        ways[i] = Combine{}(Combine{}(ways[i], ways[i + 4]), Combine{}(ways[i + 8], ways[i + 12]));
      }
      for (int i = 0; i < 4; ++i) total = Combine{}(total, ways[i]);
    }
    for (; done < columns; ++done) total = Combine{}(total, value[done]);
    static_cast<T*>(totals)[row] = total;
  }
}

RowFold row_fold(ScalarOp op, ElementType type) {
  const auto in = [&]<class T>(T) {
    return with_monoid<T>(op, []<class F>(F) -> RowFold { return fold_rows<T, F>; });
  };
  const bool orders = op == ScalarOp::maximum || op == ScalarOp::minimum;
  return with_real_type(type, [&]<class T>(T) { return orders ? in(T{}) : in(SignBlind<T>{}); });
}

template <class T, class Value>
PlacedFold placed_fold_in(ScalarOp op) {
  const auto with = []<class F>(F) -> PlacedFold { return fold_places<Lanewise<T, Value, F>>; };
  if (op != ScalarOp::subtract) return with_monoid<T>(op, with);
  return with([](T a, T b) -> T { return Wrapping<T>(a) - Wrapping<T>(b); });
}

PlacedFold placed_fold(ScalarOp op, ElementType totals, ElementType values) {
  using enum ElementType;
  if (totals == f64 && values == f32) return placed_fold_in<double, float>(op);
  if (totals != values) return nullptr;
  if (totals == bf16 || totals == f16) return narrow_placed_fold(op, totals);
  return with_real_type(totals, [&]<class T>(T) -> PlacedFold {
    if constexpr (!std::is_same_v<T, SignBlind<T>>) {
      const auto highest = [](T a, T b) { return extreme<T, true>(a, b); };
      const auto lowest = [](T a, T b) { return extreme<T, false>(a, b); };
      if (op == ScalarOp::maximum) return fold_places<Lanewise<T, T, decltype(highest)>>;
      if (op == ScalarOp::minimum) return fold_places<Lanewise<T, T, decltype(lowest)>>;
    }
    return placed_fold_in<SignBlind<T>, SignBlind<T>>(op);
  });
}

}  // namespace

const VectorPrimitives HLOD_VECTOR_PRIMITIVES = {primitive, row_fold, placed_fold};

}  // namespace hlod
