#pragma once

// Strided views of matrices, for the algorithms that work a block at a time.

#include <xmmintrin.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime/cpu/memory.h"

namespace hlod::math {

template <class T>
struct View {
  static View dense(void* batch, int64_t index, int64_t rows, int64_t columns) {
    return {static_cast<T*>(batch) + index * rows * columns, rows, columns, columns};
  }

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_step + column * column_step];
  }

  View row_range(int64_t begin, int64_t end) const {
    return {&(*this)(begin, 0), end - begin, columns, row_step, column_step};
  }
  View column_range(int64_t begin, int64_t end) const {
    return {&(*this)(0, begin), rows, end - begin, row_step, column_step};
  }
  View above(int64_t row) const { return row_range(0, row); }
  View below(int64_t row) const { return row_range(row, rows); }
  View left(int64_t column) const { return column_range(0, column); }
  View right(int64_t column) const { return column_range(column, columns); }

  View transposed() const { return {data, columns, rows, column_step, row_step}; }
  View upside_down() const {
    return {&(*this)(rows - 1, 0), rows, columns, -row_step, column_step};
  }
  /// Reverses both the rows and the columns.
  View reversed() const { return upside_down().transposed().upside_down().transposed(); }

  T* data;
  int64_t rows, columns;
  int64_t row_step, column_step = 1;
};

/// Copies a row-major matrix to a column-major one, in squares that fill a few registers.
template <class T>
void copy_to_columns(View<T> from, View<T> to) {
  constexpr int64_t kSide = std::is_floating_point_v<T> ? 16 / sizeof(T) : 1;
  const int64_t rows = from.rows / kSide * kSide, columns = from.columns / kSide * kSide;
  const int64_t down = from.row_step, across = to.column_step;
  // Rows that are far apart compete for the same few lines of cache, so only these are open at
  // once.
  constexpr int64_t kOpenRows = 16;
  for (int64_t first = 0; first < rows; first += kOpenRows) {
    for (int64_t j = 0; j < columns; j += kSide) {
      for (int64_t i = first; i < std::min(first + kOpenRows, rows); i += kSide) {
        const T* in = from.data + i * down + j;
        T* out = to.data + j * across + i;
        if constexpr (std::is_same_v<T, float>) {
          __m128 v[kSide];
          for (int k = 0; k < kSide; ++k) v[k] = _mm_loadu_ps(in + k * down);
          _MM_TRANSPOSE4_PS(v[0], v[1], v[2], v[3]);
          for (int k = 0; k < kSide; ++k) _mm_storeu_ps(out + k * across, v[k]);
        } else if constexpr (std::is_same_v<T, double>) {
          const __m128d top = _mm_loadu_pd(in), bottom = _mm_loadu_pd(in + down);
          _mm_storeu_pd(out, _mm_unpacklo_pd(top, bottom));
          _mm_storeu_pd(out + across, _mm_unpackhi_pd(top, bottom));
        } else {
          *out = *in;
        }
      }
    }
  }
  for (int64_t i = columns < from.columns ? 0 : rows; i < from.rows; ++i) {
    for (int64_t j = i < rows ? columns : 0; j < from.columns; ++j) to(i, j) = from(i, j);
  }
}

/// Each of the two is row-major or column-major.
template <class T>
void copy(View<T> from, View<T> to) {
  if (from.column_step == 1 && to.row_step == 1) return copy_to_columns(from, to);
  if (from.row_step == 1 && to.column_step == 1)
    return copy_to_columns(from.transposed(), to.transposed());
  for (int64_t j = 0; j < from.columns; ++j) {
    for (int64_t i = 0; i < from.rows; ++i) to(i, j) = from(i, j);
  }
}

/// Uninitialised elements, which are on the stack if they are few.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) {
    if (count * sizeof(T) > sizeof few_) many_ = allocate(count * sizeof(T));
  }

  T* data() { return reinterpret_cast<T*>(many_ ? many_.get() : few_); }

 private:
  alignas(64) std::byte few_[16 << 10];
  Memory many_;
};

}  // namespace hlod::math
