#pragma once

// Fills in a table of micro-kernels, for the instruction set that the including file is built for.

#include "runtime/kernels/gemm/micro/pack.h"
#include "runtime/kernels/gemm/micro/tile.h"
#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {
namespace {

// These are the greatest tile heights for each width. The sums, a row of b and one broadcast
// element of a then fill the registers.
#if defined(__AVX512F__)
constexpr int kTileRows[] = {8, 8, 8, 6};
constexpr int64_t kBlockBytes = kMostBlockBytes;
#else
constexpr int kTileRows[] = {8, 6};
constexpr int64_t kBlockBytes = kMostBlockBytes / 2;
#endif
constexpr int kTileVectors = sizeof kTileRows / sizeof kTileRows[0];

template <class Arithmetic, int Vectors = 1, int Rows = 1>
constexpr void add_tiles(Routines<typename Arithmetic::Element>& routines) {
  routines.tiles[Vectors - 1][Rows - 1] = multiply_tile<Arithmetic, Rows, Vectors>;
  routines.tile_rows[Vectors - 1] = Rows;
  if constexpr (Rows < kTileRows[Vectors - 1]) {
    add_tiles<Arithmetic, Vectors, Rows + 1>(routines);
  } else if constexpr (Vectors < kTileVectors) {
    add_tiles<Arithmetic, Vectors + 1, 1>(routines);
  }
}

/// The routines that a Gemm needs.
template <class Arithmetic, class T = typename Arithmetic::Element>
constexpr Routines<T> matrix_routines() {
  Routines<T> routines{
      .lanes = kLanes<T>,
      .tile_vectors = kTileVectors,
      .fetch_period = kFetchPeriod,
      .block_bytes = kBlockBytes,
      .packing_tile = multiply_tile<Arithmetic, kTileRows[kTileVectors - 1], kTileVectors, true>,
      .pack = pack<T>};
  add_tiles<Arithmetic>(routines);
  return routines;
}

}  // namespace
}  // namespace hlod::gemm
