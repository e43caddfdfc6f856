// The table of micro-kernels. This file is compiled once for each instruction set, and
// HLOD_ROUTINES names the table to define.

#include "runtime/kernels/gemm/routines.h"

#include "runtime/kernels/gemm/micro/pack.h"
#include "runtime/kernels/gemm/micro/tile.h"
#include "runtime/kernels/gemm/micro/vector.h"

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

template <class T, int Vectors = 1, int Rows = 1>
constexpr void add_tiles(Routines<T>& routines) {
  routines.tiles[Vectors - 1][Rows - 1] = multiply_tile<T, Rows, Vectors>;
  routines.tile_rows[Vectors - 1] = Rows;
  if constexpr (Rows < kTileRows[Vectors - 1]) {
    add_tiles<T, Vectors, Rows + 1>(routines);
  } else if constexpr (Vectors < kTileVectors) {
    add_tiles<T, Vectors + 1, 1>(routines);
  }
}

template <class T>
constexpr Routines<T> make_routines() {
  Routines<T> routines{
      .lanes = kLanes<T>,
      .tile_vectors = kTileVectors,
      .fetch_period = kFetchPeriod,
      .block_bytes = kBlockBytes,
      .packing_tile = multiply_tile<T, kTileRows[kTileVectors - 1], kTileVectors, true>,
      .pack = pack<T>,
      .combine_rows = combine_rows<T>,
      .dot_columns = dot_columns<T>,
      .depthwise = depthwise_tile<T>};
  add_tiles(routines);
  return routines;
}

}  // namespace

constinit const RoutineSet HLOD_ROUTINES = {make_routines<float>(), make_routines<double>()};

}  // namespace hlod::gemm
