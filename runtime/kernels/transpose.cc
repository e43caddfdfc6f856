// A matrix is transposed in square blocks, each of which is shuffled in 16-byte registers. Wider
// registers need more rounds of shuffles, and are no faster, so every target shares this code.

#include "runtime/kernels/transpose.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace hlod {
namespace {

template <class T, int kSide>
struct Square {
  using Row [[gnu::vector_size(kSide * sizeof(T))]] = T;

  /// Alternates the elements of two rows, from `kFirst` on.
  template <int kFirst, size_t... kLanes>
  static Row interleave(Row a, Row b, std::index_sequence<kLanes...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kFirst + kLanes / 2 + kLanes % 2 * kSide)...);
  }

  /// Each round rotates the bits of every element's position by one, so log2(kSide) rounds swap its
  /// row and its column.
  static void transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
    constexpr std::make_index_sequence<kSide> kLanes;
    Row rows[kSide], next[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Row));
#pragma GCC unroll 4
    for (int done = 1; done < kSide; done *= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kSide / 2; ++i) {
        next[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], kLanes);
        next[2 * i + 1] = interleave<kSide / 2>(rows[i], rows[i + kSide / 2], kLanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Row));
  }
};

template <class T, int kSide = 16 / sizeof(T)>
void transpose_by_squares(void* to, int64_t to_stride, const void* from, int64_t from_stride,
                          int64_t rows, int64_t columns, int64_t ahead) {
  constexpr int64_t kLine = 64 / sizeof(T);
  if constexpr (kSide > 1) {
    if (std::min(rows, columns) < kSide) {
      constexpr int kSmaller = kSide * sizeof(T) > 8 ? kSide / 2 : 1;
      return transpose_by_squares<T, kSmaller>(to, to_stride, from, from_stride, rows, columns,
                                               ahead);
    }
  }
  // The last square of each side overlaps the one before it.
  for (int64_t first = 0; first < rows; first += kSide) {
    const int64_t row = std::min(first, rows - kSide);
    const T* source = static_cast<const T*>(from) + row * from_stride;
    T* target = static_cast<T*>(to) + row;
    for (int64_t at = 0; ahead != 0 && at < columns; at += kLine) {
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i)
        __builtin_prefetch(source + i * from_stride + ahead + at, 0, 2);
    }
    for (int64_t at = 0; at < columns; at += kSide) {
      const int64_t column = std::min(at, columns - kSide);
      Square<T, kSide>::transpose(target + column * to_stride, to_stride, source + column,
                                  from_stride);
    }
  }
}

}  // namespace

Transpose transpose_of_size(int element_bytes) {
  static constexpr Transpose kBySize[] = {
      transpose_by_squares<uint8_t>, transpose_by_squares<uint16_t>, transpose_by_squares<uint32_t>,
      transpose_by_squares<uint64_t>};
  return kBySize[std::countr_zero<unsigned>(element_bytes)];
}

}  // namespace hlod
