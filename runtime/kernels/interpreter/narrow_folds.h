#pragma once

// The placed folds of bf16 and f16, which round each result as the interpreter would. They need
// AVX2, and have internal linkage.

#include <immintrin.h>

#include "runtime/kernels/interpreter/placed_folds.h"

namespace hlod {
namespace {

#ifdef __AVX2__

using EightFloats [[gnu::vector_size(32)]] = float;
using EightWords [[gnu::vector_size(32)]] = uint32_t;

EightWords words_of(EightFloats x) { return reinterpret_cast<EightWords>(x); }
EightFloats floats_of(EightWords x) { return reinterpret_cast<EightFloats>(x); }

struct Bf16 {
  static EightFloats widen(__m128i x) {
    return floats_of(reinterpret_cast<EightWords>(_mm256_cvtepu16_epi32(x)) << 16);
  }
  /// A NaN needs no care. It is quiet, and comes from bf16 operands, so its low half is zero.
  static auto round_bits(auto bits) { return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
  static __m128i round(EightFloats x) {
    const auto high = reinterpret_cast<__m256i>(round_bits(words_of(x)));
    return _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));
  }
};

struct F16 {
  static EightFloats widen(__m128i x) { return _mm256_cvtph_ps(x); }
  static __m128i round(EightFloats x) { return _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
};

template <class Narrow, ScalarOp kOp>
struct Rounded {
  using Total = uint16_t;
  using Value = uint16_t;

  static EightFloats combine(EightFloats a, EightFloats b) {
    if (kOp == ScalarOp::add) return a + b;
    if (kOp == ScalarOp::subtract) return a - b;
    if (kOp == ScalarOp::multiply) return a * b;
    // The two orders differ only for zeros, of which the positive one counts as the higher.
    const EightWords bits = kOp == ScalarOp::maximum
                                ? words_of(_mm256_max_ps(a, b)) & words_of(_mm256_max_ps(b, a))
                                : words_of(_mm256_min_ps(a, b)) | words_of(_mm256_min_ps(b, a));
    return (a != a) | (b != b) ? a + b : floats_of(bits);
  }

  template <int kWidth>
  static EightFloats load(const Value* from) {
    if constexpr (kWidth == 8) {
      return Narrow::widen(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    } else {
      std::conditional_t<kWidth == 4, uint64_t, std::conditional_t<kWidth == 2, uint32_t, uint16_t>>
          bits;
      __builtin_memcpy(&bits, from, sizeof bits);
      return Narrow::widen(_mm_cvtsi64_si128(bits));
    }
  }

  template <int kWidth>
  [[gnu::always_inline]] static void apply(Total* totals, const Value* values) {
    if constexpr (kWidth > 8) {
      apply<kWidth / 2>(totals, values);
      apply<kWidth / 2>(totals + kWidth / 2, values + kWidth / 2);
    } else if constexpr (kWidth == 1 && std::is_same_v<Narrow, Bf16>) {
      // The integer units are idle, so they convert a single element sooner.
      const auto widen = [](uint32_t x) { return floats_of(EightWords{x << 16}); };
      *totals = Bf16::round_bits(words_of(combine(widen(*totals), widen(*values)))[0]);
    } else {
      const __m128i results = Narrow::round(combine(load<kWidth>(totals), load<kWidth>(values)));
      __builtin_memcpy(totals, &results, kWidth * sizeof(Total));
    }
  }
};

template <class Narrow>
PlacedFold rounded_fold(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case add: return fold_places<Rounded<Narrow, add>>;
    case subtract: return fold_places<Rounded<Narrow, subtract>>;
    case multiply: return fold_places<Rounded<Narrow, multiply>>;
    case maximum: return fold_places<Rounded<Narrow, maximum>>;
    case minimum: return fold_places<Rounded<Narrow, minimum>>;
    default: return nullptr;
  }
}

PlacedFold narrow_placed_fold(ScalarOp op, ElementType type) {
  return type == ElementType::bf16 ? rounded_fold<Bf16>(op) : rounded_fold<F16>(op);
}

#else

PlacedFold narrow_placed_fold(ScalarOp, ElementType) { return nullptr; }

#endif

}  // namespace
}  // namespace hlod
