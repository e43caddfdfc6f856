#pragma once

#include "runtime/kernels/gemm/micro/simd.h"
#include "runtime/kernels/gemm/routines.h"

// The micro-kernels for a vector times a matrix. Each element is used once, so they are limited by
// memory. Both read the matrix in place, as several streams at once.

namespace hlod::gemm {
namespace {

template <int Rows, class T>
void add_rows(const T* x, const T* rows, int64_t step, int64_t columns, T* y, bool accumulate) {
  Vector<T> factors[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) factors[i] = broadcast(x[i]);
  for_each_vector<T>(columns, [&](int64_t j, auto load, auto store) {
    Vector<T> sum{};
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) sum = multiply_add(factors[i], load(rows + i * step + j), sum);
    store(y + j, accumulate ? sum + load(y + j) : sum);
  });
}

template <class T>
void combine_rows(const T* x, const Matrix<T>& b, T* y) {
  constexpr int kRows = 8;
  int64_t k = 0;
  for (; k + kRows <= b.depth; k += kRows) {
    add_rows<kRows>(x + k, b.data + k * b.depth_step, b.depth_step, b.columns, y, k > 0);
  }
  for (; k < b.depth; ++k) {
    add_rows<1>(x + k, b.data + k * b.depth_step, b.depth_step, b.columns, y, k > 0);
  }
}

/// Takes as many columns at a time as a quad has lanes, so that one transposition finishes all
/// their sums. At the end it repeats the last column, so a column's sum never depends on its
/// neighbours.
template <class T>
void dot_columns(const T* x, const Matrix<T>& matrix, T* y) {
  constexpr int kQuad = 16 / sizeof(T);
  const Matrix<T> b = matrix;
  for (int64_t j = 0; j < b.columns; j += kQuad) {
    const T* columns[kQuad];
    Vector<T> sums[kQuad] = {};
#pragma GCC unroll 4
    for (int i = 0; i < kQuad; ++i) {
      columns[i] = b.data + smaller(j + i, b.columns - 1) * b.column_step;
    }
    for_each_vector<T>(b.depth, [&](int64_t k, auto load, auto) {
      const Vector<T> factors = load(x + k);
#pragma GCC unroll 4
      for (int i = 0; i < kQuad; ++i) {
        // The hardware's prefetchers are slow to pick up each new column.
        __builtin_prefetch(columns[i] + k + kQuad * b.column_step, /*write=*/0, /*locality=*/2);
        sums[i] = multiply_add(factors, load(columns[i] + k), sums[i]);
      }
    });

    transpose_quads(sums);
    Vector<T> quads = sums[0];
#pragma GCC unroll 4
    for (int i = 1; i < kQuad; ++i) quads += sums[i];
    store(y + j, sum_quads<T>(quads), static_cast<int>(smaller(kQuad, b.columns - j)));
  }
}

}  // namespace
}  // namespace hlod::gemm
