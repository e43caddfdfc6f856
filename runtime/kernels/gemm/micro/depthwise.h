#pragma once

// The micro-kernel of a depthwise convolution, whose vectors run across the features.

#include "runtime/kernels/gemm/micro/simd.h"
#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {
namespace {

/// Computes `Vectors` vectors of each row, from feature `j` on.
template <int Rows, int Vectors, class T>
[[gnu::always_inline]] inline void depthwise_piece(const Tile<T>& tile, int64_t j, auto load,
                                                   auto store) {
  Vector<T> sums[Rows][Vectors];
  unroll<Rows>([&](int i) { unroll<Vectors>([&](int v) { sums[i][v] = Vector<T>{}; }); });
  const T* const* a = tile.a;
  const T* b = tile.b + j;
  for (int64_t left = tile.runs; left > 0; --left, a += kMostTileRows, b += tile.b_step) {
    Vector<T> weights[Vectors];
    unroll<Vectors>([&](int v) { weights[v] = load(b + v * kLanes<T>); });
    unroll<Rows>([&](int i) {
      unroll<Vectors>([&](int v) {
        sums[i][v] = multiply_add(load(a[i] + j + v * kLanes<T>), weights[v], sums[i][v]);
      });
    });
  }
  unroll<Rows>([&](int i) {
    unroll<Vectors>([&](int v) {
      T* const to = tile.c + i * tile.c_step + j + v * kLanes<T>;
      store(to, tile.accumulate ? sums[i][v] + load(to) : sums[i][v]);
    });
  });
}

/// Two vectors share each row's pointer, and on AVX2 they fill a cache line.
template <class T, int Rows>
[[gnu::flatten]] void depthwise_tile(Tile<T>& given) {
  const Tile<T> tile = given;  // The stores could otherwise change it.
  int64_t j = 0;
  for (; j + 2 * kLanes<T> <= tile.depth; j += 2 * kLanes<T>) {
    depthwise_piece<Rows, 2>(
        tile, j, [](const T* from) { return load(from); },
        [](T* to, Vector<T> sums) { store(to, sums); });
  }
  for_each_vector<T>(tile.depth - j, [&](int64_t rest, auto load, auto store) {
    depthwise_piece<Rows, 1>(tile, j + rest, load, store);
  });
}

template <class T, int Rows = kDepthwiseRows>
constexpr void add_depthwise_tiles(Routines<T>& routines) {
  routines.depthwise[Rows - 1] = depthwise_tile<T, Rows>;
  if constexpr (Rows > 1) add_depthwise_tiles<T, Rows - 1>(routines);
}

}  // namespace
}  // namespace hlod::gemm
