#pragma once

#include <immintrin.h>

#include <cstdint>
#include <type_traits>

// The vector types and operations that the micro-kernels are written with. Everything in micro/ has
// internal linkage and calls nothing inline from the standard library, so that the linker cannot
// substitute code for one instruction set for that of another.

namespace hlod::gemm {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Doubles [[gnu::vector_size(kVectorBytes)]] = double;
using Words [[gnu::vector_size(kVectorBytes)]] = uint32_t;

template <class T>
using Vector = std::conditional_t<std::is_same_v<T, float>, Floats,
                                  std::conditional_t<std::is_same_v<T, double>, Doubles, Words>>;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// Calls body(0) to body(Count - 1), in straight-line code.
template <int Count, class Body>
[[gnu::always_inline]] inline void unroll(const Body& body) {
  if constexpr (Count > 1) unroll<Count - 1>(body);
  body(Count - 1);
}

template <class T>
Vector<T> load(const T* from) {
  Vector<T> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(T* to, Vector<T> value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T>
Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

[[maybe_unused]] Words multiply_add(Words a, Words b, Words c) { return a * b + c; }

#if defined(__AVX512F__)

Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
[[maybe_unused]] Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return _mm512_fmadd_pd(a, b, c);
}

Floats load_words(const void* from, int words) {
  return _mm512_maskz_loadu_ps((1U << words) - 1, from);
}
void store_words(void* to, Floats value, int words) {
  _mm512_mask_storeu_ps(to, (1U << words) - 1, value);
}

#elif defined(__AVX2__)

Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
[[maybe_unused]] Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return _mm256_fmadd_pd(a, b, c);
}

Floats load_words(const void* from, int words) {
  const __m256i numbers = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(static_cast<const float*>(from),
                            _mm256_cmpgt_epi32(_mm256_set1_epi32(words), numbers));
}

/// Stores the first `words` words in pieces, since a masked store takes dozens of cycles on AMD's
/// processors.
[[gnu::always_inline]] inline void store_words(void* to, Floats value, int words) {
  auto* at = static_cast<float*>(to);
  if (words == 8) return _mm256_storeu_ps(at, value);
  __m128 rest = _mm256_castps256_ps128(value);
  if (words & 4) {
    _mm_storeu_ps(at, rest);
    rest = _mm256_extractf128_ps(value, 1);
    at += 4;
  }
  if (words & 2) {
    _mm_storeu_si64(at, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    at += 2;
  }
  if (words & 1) _mm_store_ss(at, rest);
}

#else

template <class V>
V multiply_add(V a, V b, V c) {
  return a * b + c;
}

Floats load_words(const void* from, int words) {
  const auto* at = static_cast<const float*>(from);
  if (words == 4) return _mm_loadu_ps(at);
  if (words == 1) return _mm_load_ss(at);
  const __m128 pair = _mm_castsi128_ps(_mm_loadu_si64(at));
  return words == 2 ? pair : _mm_movelh_ps(pair, _mm_load_ss(at + 2));
}

[[gnu::always_inline]] inline void store_words(void* to, Floats value, int words) {
  auto* at = static_cast<float*>(to);
  if (words == 4) return _mm_storeu_ps(at, value);
  if (words == 1) return _mm_store_ss(at, value);
  _mm_storeu_si64(at, _mm_castps_si128(value));
  if (words == 3) _mm_store_ss(at + 2, _mm_movehl_ps(value, value));
}

#endif

/// Touches only the first `lanes` elements, from 1 to kLanes. The other lanes load as zero.
template <class T>
Vector<T> load(const T* from, int lanes) {
  return reinterpret_cast<Vector<T>>(load_words(from, lanes * (sizeof(T) / sizeof(float))));
}

template <class T>
[[gnu::always_inline]] inline void store(T* to, Vector<T> value, int lanes) {
  store_words(to, reinterpret_cast<Floats>(value), lanes * (sizeof(T) / sizeof(float)));
}

/// Calls body(i, load, store) for each vector of [0, count), with accessors that stay in bounds.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    body(i, [](const T* from) { return load(from); }, [](T* to, Vector<T> v) { store(to, v); });
  }
  if (const int lanes = static_cast<int>(count - i); lanes > 0) {
    body(
        i, [=](const T* from) { return load(from, lanes); },
        [=](T* to, Vector<T> v) { store(to, v, lanes); });
  }
}

// A quad is a 128-bit part of a vector. Shuffles within a quad are the cheap ones.

/// The vector whose i-th quad is at from + i * step.
template <class T>
Vector<T> load_quads(const T* from, [[maybe_unused]] int64_t step) {
  const auto quad = [&](int i) {
    return _mm_loadu_ps(reinterpret_cast<const float*>(from + i * step));
  };
#if defined(__AVX512F__)
  __m512 value = _mm512_castps128_ps512(quad(0));
  value = _mm512_mask_broadcast_f32x4(value, 0x00f0, quad(1));
  value = _mm512_mask_broadcast_f32x4(value, 0x0f00, quad(2));
  value = _mm512_mask_broadcast_f32x4(value, 0xf000, quad(3));
#elif defined(__AVX2__)
  const __m256 value = _mm256_set_m128(quad(1), quad(0));
#else
  const __m128 value = quad(0);
#endif
  return reinterpret_cast<Vector<T>>(value);
}

/// A vector whose first quad is the sum of all of this one's.
template <class T>
Vector<T> sum_quads(Vector<T> value) {
  [[maybe_unused]] const auto bits = [&] { return reinterpret_cast<Floats>(value); };
#if defined(__AVX512F__)
  value += reinterpret_cast<Vector<T>>(_mm512_maskz_shuffle_f32x4(0xffff, bits(), bits(), 0x4e));
  value += reinterpret_cast<Vector<T>>(_mm512_maskz_shuffle_f32x4(0xffff, bits(), bits(), 0xb1));
#elif defined(__AVX2__)
  value += reinterpret_cast<Vector<T>>(_mm256_permute2f128_ps(bits(), bits(), 1));
#endif
  return value;
}

#if defined(__AVX512F__)
#define HLOD_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#define HLOD_INTRINSIC(name) _mm256_##name
#else
#define HLOD_INTRINSIC(name) _mm_##name
#endif

/// Multiplies signed 16-bit integers, and adds the two products in each word.
[[maybe_unused]] Words multiply_shorts(Words a, Words b) {
  using Integers [[gnu::vector_size(kVectorBytes)]] = long long;
  return reinterpret_cast<Words>(
      HLOD_INTRINSIC(madd_epi16)(reinterpret_cast<Integers>(a), reinterpret_cast<Integers>(b)));
}

/// Takes two lanes from each quad of `a`, and then two from `b`.
template <int Lanes, class V>
V shuffle(V a, V b) {
  return reinterpret_cast<V>(
      HLOD_INTRINSIC(shuffle_ps)(reinterpret_cast<Floats>(a), reinterpret_cast<Floats>(b), Lanes));
}

/// Transposes each square of quads.
template <class V>
void transpose_quads(V (&v)[4]) {
  const V low01 = shuffle<0x44>(v[0], v[1]), high01 = shuffle<0xee>(v[0], v[1]);
  const V low23 = shuffle<0x44>(v[2], v[3]), high23 = shuffle<0xee>(v[2], v[3]);
  v[0] = shuffle<0x88>(low01, low23);
  v[1] = shuffle<0xdd>(low01, low23);
  v[2] = shuffle<0x88>(high01, high23);
  v[3] = shuffle<0xdd>(high01, high23);
}

[[maybe_unused]] void transpose_quads(Doubles (&v)[2]) {
  const Doubles low = HLOD_INTRINSIC(shuffle_pd)(v[0], v[1], 0);
  v[1] = HLOD_INTRINSIC(shuffle_pd)(v[0], v[1], (1 << kLanes<double>)-1);
  v[0] = low;
}

#undef HLOD_INTRINSIC

}  // namespace
}  // namespace hlod::gemm
