#pragma once

// Vectors of words. Everything in micro/ has internal linkage and calls nothing inline from the
// standard library, so that the linker cannot substitute code for one instruction set for that of
// another.

#include <immintrin.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace hlod::sorting {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using NarrowWords [[gnu::vector_size(kVectorBytes)]] = int32_t;
using WideWords [[gnu::vector_size(kVectorBytes)]] = int64_t;

template <class Word>
using Vector = std::conditional_t<sizeof(Word) == 4, NarrowWords, WideWords>;

template <class Word>
constexpr int kLanes = kVectorBytes / sizeof(Word);

template <class Word>
constexpr Word kHighest = static_cast<std::make_unsigned_t<Word>>(-1) >> 1;

/// Lane i of the result is lane `kSource(i)` of `a` and `b` side by side.
template <class Word, auto kSource>
[[gnu::always_inline]] inline Vector<Word> shuffle(Vector<Word> a, Vector<Word> b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, kSource(kLane)...);
  }(std::make_integer_sequence<int, kLanes<Word>>{});
}

/// Swaps each lane with the one whose number differs from its own by the bits `kBits`.
template <class Word, int kBits>
[[gnu::always_inline]] inline Vector<Word> swap_lanes(Vector<Word> v) {
  return shuffle<Word, [](int lane) { return lane ^ kBits; }>(v, v);
}

template <class Word>
Vector<Word> reversed(Vector<Word> v) {
  return swap_lanes<Word, kLanes<Word> - 1>(v);
}

template <class Word>
Vector<Word> load(const Word* from) {
  Vector<Word> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class Word>
void store(Word* to, Vector<Word> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// The partial accessors touch only the first `count` words, which may be none or more than a vector
// holds. The other lanes load as the highest word, so that a sort leaves them last.

#if defined(__AVX512F__)

template <class Word>
__mmask16 first_lanes(int64_t count) {
  return _bzhi_u32(0xffff, count < 0 ? 0 : count < 16 ? count * (sizeof(Word) / 4) : 16);
}

template <class Word>
Vector<Word> load(const Word* from, int64_t count) {
  const auto padding = reinterpret_cast<__m512i>(Vector<Word>{} + kHighest<Word>);
  return reinterpret_cast<Vector<Word>>(
      _mm512_mask_loadu_epi32(padding, first_lanes<Word>(count), from));
}

template <class Word>
void store(Word* to, Vector<Word> v, int64_t count) {
  _mm512_mask_storeu_epi32(to, first_lanes<Word>(count), reinterpret_cast<__m512i>(v));
}

/// Moves the words below `pivot` to the first lanes, and returns how many they are.
template <class Word>
int split(Vector<Word>& words, Word pivot) {
  const auto v = reinterpret_cast<__m512i>(words);
  const auto to_the_end = [](__m512i highs) {
    return reinterpret_cast<__m512i>(reversed<Word>(reinterpret_cast<Vector<Word>>(highs)));
  };
  if constexpr (sizeof(Word) == 4) {
    const __mmask16 low = _mm512_cmplt_epi32_mask(v, _mm512_set1_epi32(pivot));
    const __m512i highs = to_the_end(_mm512_mask_compress_epi32(v, _knot_mask16(low), v));
    words = reinterpret_cast<NarrowWords>(_mm512_mask_compress_epi32(highs, low, v));
    return __builtin_popcount(low);
  } else {
    const __mmask8 low = _mm512_cmplt_epi64_mask(v, _mm512_set1_epi64(pivot));
    const __m512i highs = to_the_end(_mm512_mask_compress_epi64(v, _knot_mask8(low), v));
    words = reinterpret_cast<WideWords>(_mm512_mask_compress_epi64(highs, low, v));
    return __builtin_popcount(low);
  }
}

#elif defined(__AVX2__)

template <class Word>
NarrowWords first_lanes(int64_t count) {
  return NarrowWords{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count * (sizeof(Word) / 4));
}

template <class Word>
Vector<Word> load(const Word* from, int64_t count) {
  const auto mask = reinterpret_cast<__m256i>(first_lanes<Word>(count));
  const auto padding = reinterpret_cast<__m256i>(Vector<Word>{} + kHighest<Word>);
  return reinterpret_cast<Vector<Word>>(
      _mm256_maskload_epi32(reinterpret_cast<const int*>(from), mask) | (padding & ~mask));
}

/// A masked store takes dozens of cycles on AMD's processors, so it is the last resort.
template <class Word>
void store(Word* to, Vector<Word> v, int64_t count) {
  if (count >= kLanes<Word>) return store(to, v);
  if (count <= 0) return;
  _mm256_maskstore_epi32(reinterpret_cast<int*>(to),
                         reinterpret_cast<__m256i>(first_lanes<Word>(count)),
                         reinterpret_cast<__m256i>(v));
}

/// For each set of 32-bit lanes, the order that has those first. It keeps the halves of a wide word
/// together.
constexpr auto kSplits = [] {
  struct {
    uint8_t lanes[256][8];
  } table{};
  for (int set = 0; set < 256; ++set) {
    int next = 0;
    for (const int wanted : {1, 0}) {
      for (int lane = 0; lane < 8; ++lane) {
        if ((set >> lane & 1) == wanted) table.lanes[set][next++] = lane;
      }
    }
  }
  return table;
}();

/// Moves the words below `pivot` to the first lanes, and returns how many they are.
template <class Word>
int split(Vector<Word>& words, Word pivot) {
  const int low = _mm256_movemask_ps(reinterpret_cast<__m256>(words < pivot));
  const __m256i order = _mm256_cvtepu8_epi32(_mm_loadu_si64(kSplits.lanes[low]));
  words = reinterpret_cast<Vector<Word>>(
      _mm256_permutevar8x32_epi32(reinterpret_cast<__m256i>(words), order));
  return __builtin_popcount(low) / (sizeof(Word) / 4);
}

#else

template <class Word>
[[gnu::noinline]] Vector<Word> load(const Word* from, int64_t count) {
  if (count >= kLanes<Word>) return load(from);
  Vector<Word> v = Vector<Word>{} + kHighest<Word>;
  for (int64_t i = 0; i < count; ++i) v[i] = from[i];
  return v;
}

template <class Word>
[[gnu::noinline]] void store(Word* to, Vector<Word> v, int64_t count) {
  if (count >= kLanes<Word>) return store(to, v);
  for (int64_t i = 0; i < count; ++i) to[i] = v[i];
}

#endif

}  // namespace
}  // namespace hlod::sorting
