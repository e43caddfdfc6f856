#pragma once

#include "runtime/kernels/gemm/micro/simd.h"
#include "runtime/kernels/gemm/routines.h"

// The micro-kernels for a vector times a matrix. Each element is used once, so they are limited by
// memory. Both read the matrix in place, as several streams at once.

namespace hlod::gemm {
namespace {

template <int Rows, class T>
void add_rows(const T* x, const T* rows, int64_t apart, const Matrix<T>& b, T* y, bool accumulate) {
  const int64_t step = apart * b.depth_step, columns = b.columns;
  Vector<T> factors[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) factors[i] = broadcast(x[i * apart]);
  for_each_vector<T>(columns, [&](int64_t j, auto load, auto store) {
    Vector<T> sum{};
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) sum = multiply_add(factors[i], load(rows + i * step + j), sum);
    store(y + j, accumulate ? sum + load(y + j) : sum);
  });
}

/// Takes a row at a time from each eighth of the matrix, for the same reason as dot_columns.
template <class T>
void combine_rows(const T* x, const Matrix<T>& b, T* y) {
  constexpr int kStreams = 8;
  const int64_t each = b.depth / kStreams;
  for (int64_t k = 0; k < each; ++k) {
    add_rows<kStreams>(x + k, b.data + k * b.depth_step, each, b, y, k > 0);
  }
  for (int64_t k = each * kStreams; k < b.depth; ++k) {
    add_rows<1>(x + k, b.data + k * b.depth_step, 0, b, y, k > 0);
  }
}

/// Takes a column at a time from each quarter of the matrix. Four long streams keep the processor's
/// prefetchers busier than neighbouring columns do, which is a third faster from memory. At the end
/// it repeats the last column, so a column's sum never depends on its neighbours.
template <class T>
[[gnu::flatten]] void dot_columns(const T* x, const Matrix<T>& matrix, T* y) {
  constexpr int kStreams = 4, kQuad = 16 / sizeof(T);
  const Matrix<T> b = matrix;
  const int64_t each = (b.columns + kStreams - 1) / kStreams;
  for (int64_t j = 0; j < each; ++j) {
    const auto column = [&](int stream) { return smaller(stream * each + j, b.columns - 1); };
    const T* columns[kStreams];
    Vector<T> sums[kStreams / kQuad][kQuad] = {};
    unroll<kStreams>([&](int i) { columns[i] = b.data + column(i) * b.column_step; });
    for_each_vector<T>(b.depth, [&](int64_t k, auto load, auto) {
      const Vector<T> factors = load(x + k);
      unroll<kStreams>([&](int i) {
        Vector<T>& sum = sums[i / kQuad][i % kQuad];
        sum = multiply_add(factors, load(columns[i] + k), sum);
      });
    });

    // One transposition finishes as many sums as a quad has lanes.
    unroll<kStreams / kQuad>([&](int square) {
      transpose_quads(sums[square]);
      Vector<T> quads = sums[square][0];
      unroll<kQuad - 1>([&](int i) { quads += sums[square][i + 1]; });
      quads = sum_quads<T>(quads);
      unroll<kQuad>([&](int i) { y[column(square * kQuad + i)] = quads[i]; });
    });
  }
}

}  // namespace
}  // namespace hlod::gemm
