#pragma once

// Packing, which copies a block of the right operand into the order in which tiles read it.

#include "runtime/kernels/gemm/micro/simd.h"
#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {
namespace {

/// Reads b in memory order, a few rows at a time.
template <class T>
void pack_rows(const Matrix<T> b, int64_t width, T* panels) {
  constexpr int kRowsAtOnce = 8;
  for (int64_t first = 0; first < b.depth; first += kRowsAtOnce) {
    const int64_t end = smaller(first + kRowsAtOnce, b.depth);
    for (int64_t column = 0; column < b.columns; column += width) {
      T* const panel = panels + column * b.depth;
      for_each_vector<T>(smaller(width, b.columns - column), [&](int64_t j, auto load, auto) {
        for (int64_t k = first; k < end; ++k) {
          store(panel + k * width + j, load(b.data + k * b.depth_step + column + j));
        }
      });
    }
  }
}

/// Packs one vector's width of columns, for as many rows as fill whole quads. It returns that
/// number of rows.
template <class T>
int64_t transpose_columns(const T* from, int64_t step, int64_t depth, T* to, int64_t width) {
  constexpr int kQuad = 16 / sizeof(T);
  int64_t k = 0;
  for (; k + kQuad <= depth; k += kQuad) {
    Vector<T> square[kQuad];
#pragma GCC unroll 4
    for (int i = 0; i < kQuad; ++i) square[i] = load_quads(from + i * step + k, kQuad * step);
    transpose_quads(square);
#pragma GCC unroll 4
    for (int i = 0; i < kQuad; ++i) store(to + (k + i) * width, square[i]);
  }
  return k;
}

template <class T>
void pack_columns(const Matrix<T> b, int64_t width, T* panels) {
  for (int64_t column = 0; column < b.columns; column += width) {
    for (int64_t j = 0; j < width && column + j < b.columns; j += kLanes<T>) {
      const T* const from = b.data + (column + j) * b.column_step;
      T* const to = panels + column * b.depth + j;
      const int64_t lanes = smaller(kLanes<T>, b.columns - column - j);
      const bool whole = b.depth_step == 1 && lanes == kLanes<T>;
      int64_t k = whole ? transpose_columns(from, b.column_step, b.depth, to, width) : 0;
      for (; k < b.depth; ++k) {
        store(to + k * width, Vector<T>{});
        for (int64_t i = 0; i < lanes; ++i) {
          to[k * width + i] = from[k * b.depth_step + i * b.column_step];
        }
      }
    }
  }
}

template <class T>
void pack(const Matrix<T>& b, int64_t width, T* panels) {
  return b.column_step == 1 ? pack_rows(b, width, panels) : pack_columns(b, width, panels);
}

}  // namespace
}  // namespace hlod::gemm
