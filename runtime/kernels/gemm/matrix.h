#pragma once

// Helpers for strided views of matrices.

#include <cstdint>
#include <utility>

#include "runtime/kernels/gemm/partition.h"
#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {

template <class T>
Matrix<T> submatrix(const Matrix<T>& b, Range depth, Range columns) {
  return {b.data + depth.begin * b.depth_step + columns.begin * b.column_step, b.depth_step,
          b.column_step, depth.size(), columns.size()};
}

/// Whether every row begins at a multiple of `bytes`, a power of two.
template <class T>
bool is_aligned(const Matrix<T>& b, int64_t bytes) {
  return ((reinterpret_cast<uintptr_t>(b.data) | b.depth_step * sizeof(T)) & (bytes - 1)) == 0;
}

/// Plans to prefetch a matrix in memory order, spread evenly over `periods` periods.
template <class T>
Fetch fetch_of(const Matrix<T>& matrix, int64_t periods) {
  const bool by_rows = matrix.column_step == 1;
  if (!matrix.data || periods == 0 || (!by_rows && matrix.depth_step != 1)) return {};
  Fetch fetch;
  fetch.rows = by_rows ? matrix.depth : matrix.columns;
  fetch.row_bytes = (by_rows ? matrix.columns : matrix.depth) * sizeof(T);
  fetch.row_step = (by_rows ? matrix.depth_step : matrix.column_step) * sizeof(T);
  if (fetch.row_step == fetch.row_bytes) fetch.row_bytes *= std::exchange(fetch.rows, 1);
  const auto start = reinterpret_cast<uintptr_t>(matrix.data);
  fetch.at = start - start % kCacheLine;
  fetch.row_end = start + fetch.row_bytes;
  fetch.rate = divide_up(fetch.rows * divide_up(fetch.row_end - fetch.at, kCacheLine), periods);
  return fetch;
}

}  // namespace hlod::gemm
