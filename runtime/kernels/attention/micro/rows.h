#pragma once

// Reads operands of any type as vectors of floats. As in gemm/micro/, everything here has internal
// linkage, and calls nothing inline from the standard library.

#include "runtime/kernels/attention/routines.h"
#include "runtime/kernels/gemm/micro/simd.h"

namespace hlod::attention {
namespace {

using gemm::broadcast, gemm::load, gemm::store, gemm::multiply_add, gemm::unroll;
using gemm::Floats, gemm::kVectorBytes, gemm::smaller;

constexpr int kLanes = gemm::kLanes<float>;
using Integers [[gnu::vector_size(kVectorBytes)]] = int32_t;
using Bits [[gnu::vector_size(kVectorBytes)]] = uint32_t;

constexpr int64_t padded(int64_t count) { return (count + kGrain - 1) / kGrain * kGrain; }

Integers lane_numbers() {
  Integers numbers{};
  unroll<kLanes>([&](int i) { numbers[i] = i; });
  return numbers;
}

// Both pass over a NaN in `x`.
Floats greater(Floats x, Floats so_far) { return x > so_far ? x : so_far; }
Floats lesser(Floats x, Floats so_far) { return x < so_far ? x : so_far; }

/// Combines all the lanes, in a fixed order.
template <class Combine>
float fold(Floats x, const Combine& combine) {
  float lanes[kLanes];
  store(lanes, x);
#pragma GCC unroll 4
  for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

#if defined(__AVX512F__)

__m256i load_halves(const void* from) { return _mm256_loadu_epi16(from); }
Bits widen_halves(const void* from) {
  return reinterpret_cast<Bits>(_mm512_maskz_cvtepu16_epi32(0xffff, load_halves(from)));
}
Floats widen_f16(const void* from) { return _mm512_maskz_cvtph_ps(0xffff, load_halves(from)); }
Integers widen_bytes(const void* from) {
  return reinterpret_cast<Integers>(_mm512_maskz_cvtepu8_epi32(0xffff, _mm_loadu_epi8(from)));
}

#elif defined(__AVX2__)

__m128i load_halves(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
Bits widen_halves(const void* from) {
  return reinterpret_cast<Bits>(_mm256_cvtepu16_epi32(load_halves(from)));
}
Floats widen_f16(const void* from) { return _mm256_cvtph_ps(load_halves(from)); }
Integers widen_bytes(const void* from) {
  return reinterpret_cast<Integers>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

#else

Bits widen_halves(const void* from) {
  return reinterpret_cast<Bits>(_mm_unpacklo_epi16(_mm_loadu_si64(from), __m128i{}));
}
Floats widen_f16(const void* from) {
  constexpr int kSmallestNormal = 0x400, kInfinite = 0x7c00, kRebias = (127 - 15) << 23;
  const Bits code = widen_halves(from);
  const auto size = reinterpret_cast<Integers>(code & 0x7fff);
  const Integers normal = (size << 13) + kRebias + ((size >= kInfinite) & kRebias);
  const Floats value = size < kSmallestNormal ? __builtin_convertvector(size, Floats) * 0x1p-24F
                                              : reinterpret_cast<Floats>(normal);
  return reinterpret_cast<Floats>(reinterpret_cast<Bits>(value) | (code >> 15 << 31));
}
Integers widen_bytes(const void* from) {
  int32_t four = 0;
  __builtin_memcpy(&four, from, sizeof four);
  const __m128i halves = _mm_unpacklo_epi8(_mm_cvtsi32_si128(four), __m128i{});
  return reinterpret_cast<Integers>(_mm_unpacklo_epi16(halves, __m128i{}));
}

#endif

template <Element kElement>
struct Reader {
  static constexpr int kSize = kElement == Element::f32 ? 4 : kElement == Element::pred ? 1 : 2;

  static Floats whole(const char* from) {
    switch (kElement) {
      case Element::bf16: return reinterpret_cast<Floats>(widen_halves(from) << 16);
      case Element::f16: return widen_f16(from);
      case Element::pred: return __builtin_convertvector(widen_bytes(from), Floats);
      default: return load(reinterpret_cast<const float*>(from));
    }
  }

  /// The other lanes are zero.
  [[gnu::noinline]] static Floats gather(const char* from, int64_t step, int lanes) {
    if (kElement == Element::f32 && step == kSize) {
      return load(reinterpret_cast<const float*>(from), lanes);
    }
    char elements[kLanes * kSize] = {};
    for (int i = 0; i < lanes; ++i) __builtin_memcpy(elements + i * kSize, from + i * step, kSize);
    return whole(elements);
  }

  /// Calls body(j, read, lanes) for each vector of a row. read(start) gives the vector that begins
  /// at element j, of which `lanes` lanes lie within the row.
  template <class Body>
  [[gnu::always_inline]] static void for_each_vector(const Rows& rows, const Body& body) {
    for_each_vector(rows, 0, rows.length, body);
  }

  template <class Body>
  [[gnu::always_inline]] static void for_each_vector(const Rows& rows, int64_t j, int64_t end,
                                                     const Body& body) {
    const int64_t step = rows.step, ahead = rows.ahead;
    int64_t at = rows.offset + j * step;
    for (; step == kSize && j + kLanes <= end; j += kLanes, at += kLanes * kSize) {
      const auto read = [=](const char* start) {
        __builtin_prefetch(start + at + ahead, /*write=*/0, /*locality=*/2);
        return whole(start + at);
      };
      body(j, read, kLanes);
    }
    for (; j < end; j += kLanes, at += kLanes * step) {
      const int lanes = static_cast<int>(smaller(kLanes, end - j));
      body(j, [=](const char* start) { return gather(start + at, step, lanes); }, lanes);
    }
  }
};

/// Calls body(reader) with the Reader of this type.
template <class Body>
auto with_reader(Element element, const Body& body) {
  switch (element) {
    case Element::bf16: return body(Reader<Element::bf16>{});
    case Element::f16: return body(Reader<Element::f16>{});
    case Element::pred: return body(Reader<Element::pred>{});
    default: return body(Reader<Element::f32>{});
  }
}

[[gnu::flatten]] void widen(const Rows& from, Matrix to) {
  with_reader(from.element, [&](auto reader) {
    for (int64_t i = 0; i < from.count; ++i) {
      const char* start = from.starts[i];
      float* row = to.data + i * to.step;
      if (kLanes < kGrain && from.length % kGrain != 0) {
        float* last = row + padded(from.length) - kGrain;
        unroll<kGrain / kLanes>([&](int v) { store(last + v * kLanes, Floats{}); });
      }
      reader.for_each_vector(from, [&](int64_t j, auto read, int) { store(row + j, read(start)); });
    }
  });
}

struct LaneExtremes {
  Floats low, high;
  Integers is_nan;

  void add(Floats x) {
    low = lesser(x, low);
    high = greater(x, high);
    is_nan |= x != x;
  }

  Extremes folded() const {
    const float nan =
        fold(reinterpret_cast<Floats>(is_nan), [](float a, float b) { return a + b; });
    return {fold(low, [](float a, float b) { return a < b ? a : b; }) + nan,
            fold(high, [](float a, float b) { return a > b ? a : b; }) + nan};
  }
};

[[gnu::flatten]] void extremes(const Rows& rows, int64_t span, Extremes* each) {
  const int64_t spans = (rows.length + span - 1) / span;
  const Floats infinity = broadcast(__builtin_inff());
  LaneExtremes all[kMostSpans];
  for (int64_t s = 0; s < spans; ++s) all[s] = {infinity, -infinity, Integers{}};
  with_reader(rows.element, [&](auto reader) {
    for (int64_t i = 0; i < rows.count; ++i) {
      const char* start = rows.starts[i];
      if (i > 0 && start == rows.starts[i - 1]) continue;  // Masks are often broadcast.
      for (int64_t s = 0; s < spans; ++s) {
        LaneExtremes own = all[s];
        const int64_t end = smaller((s + 1) * span, rows.length);
        reader.for_each_vector(rows, s * span, end, [&](int64_t, auto read, int lanes) {
          const Floats x = read(start);
          own.add(lanes == kLanes ? x : lane_numbers() < lanes ? x : broadcast(x[0]));
        });
        all[s] = own;
      }
    }
  });
  for (int64_t s = 0; s < spans; ++s) each[s] = all[s].folded();
}

[[gnu::flatten]] void transpose(Matrix from, int64_t rows, int64_t columns, Matrix to) {
  for (int64_t i = 0; i < padded(rows); i += kLanes) {
    for (int64_t j = 0; j < padded(columns); j += 4) {
      Floats square[4];
      unroll<4>([&](int k) {
        square[k] = gemm::load_quads<float>(from.data + (i + k) * from.step + j, 4 * from.step);
      });
      gemm::transpose_quads(square);
      unroll<4>([&](int k) { store(to.data + (j + k) * to.step + i, square[k]); });
    }
  }
}

}  // namespace
}  // namespace hlod::attention
