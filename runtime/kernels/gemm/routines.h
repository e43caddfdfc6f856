#pragma once

#include <cstdint>

// The interface of the micro-kernels, the innermost loops, which micro/ provides once for each
// instruction set. This header must hold only data. If it had an inline function, the linker might
// pick the copy that was compiled for AVX-512 and use it everywhere.

namespace hlod::gemm {

inline constexpr int64_t kCacheLine = 64;
/// No Routines::block_bytes is larger.
inline constexpr int64_t kMostBlockBytes = 256 << 10;
inline constexpr int kMostTileRows = 8;
inline constexpr int kMostTileVectors = 4;
inline constexpr int kDepthwiseRows = 6;

/// Rows of memory that will be needed next. Tiles prefetch them into L2 while they compute, at
/// `rate` cache lines for every Routines::fetch_period steps of k, and record their progress here.
struct Fetch {
  uintptr_t at = 0;
  uintptr_t row_end = 0;
  int64_t row_bytes = 0;
  int64_t row_step = 0;
  int64_t rows = 0;
  int64_t rate = 0;  ///< Zero once there is nothing left.
};

/// A piece of c = a * b that fits in registers. The contracted axis is `runs` runs of `depth`. Each
/// row of each run of `a` has its own pointer, which lets a convolution read its input in place.
template <class T>
struct Tile {
  const T* const* a;  ///< [runs][kMostTileRows]
  int64_t a_step;
  int64_t runs;
  int64_t depth;
  const T* b;  ///< Read in whole vectors, whatever `last_lanes` is.
  int64_t b_step;
  T* packed;  ///< Where Routines::packing_tile leaves a copy of b.
  T* c;
  int64_t c_step;
  int last_lanes;   ///< How much of each row's last vector is stored.
  bool accumulate;  ///< Add to c, rather than overwrite it.
  T sign = 1;       ///< With -1, a tile that accumulates subtracts its product from c.
  Fetch next_a, next_b;
};

/// Element [k, j] of `depth` by `columns` is data[k * depth_step + j * column_step].
template <class T>
struct Matrix {
  const T* data;
  int64_t depth_step;
  int64_t column_step;
  int64_t depth;
  int64_t columns;
};

template <class T>
struct Routines {
  using TileFunction = void (*)(Tile<T>&);
  /// Computes y = x * b.
  using VectorFunction = void (*)(const T* x, const Matrix<T>& b, T* y);

  int lanes;
  int tile_vectors;                 ///< The width of the widest tile.
  int tile_rows[kMostTileVectors];  ///< The greatest height, indexed by vectors - 1.
  int fetch_period;
  int64_t block_bytes;  ///< What any processor of this kind has room for in L2.
  TileFunction tiles[kMostTileVectors][kMostTileRows];  ///< Indexed by vectors - 1 and rows - 1.
  TileFunction packing_tile;  ///< The largest tile, which also packs its panel of b.

  /// Copies b into panels of [depth][width], and fills its last vector with zeros.
  void (*pack)(const Matrix<T>& b, int64_t width, T* panels);

  // The rest are null for words of narrow factors.
  VectorFunction combine_rows;  ///< For a column_step of 1.
  VectorFunction dot_columns;   ///< For a depth_step of 1.

  /// A depthwise convolution's tiles, with one run per row of b and `depth` columns:
  /// c[i][j] = sum over runs r of a[r][i][j] * b[r][j]. They are indexed by rows - 1.
  TileFunction depthwise[kDepthwiseRows];
};

struct RoutineSet {
  Routines<float> f32;
  Routines<double> f64;
  Routines<uint32_t> s32;  ///< Unsigned, since the sums wrap.
};

/// Each element of a factor is a word of several terms, as proto::Factors describes.
struct NarrowRoutineSet {
  Routines<float> bf16_pairs;
  Routines<uint32_t> byte_quads;
};

extern const RoutineSet portable_routines, avx2_routines, avx512_routines;
extern const NarrowRoutineSet portable_narrow_routines, avx2_narrow_routines,
    avx512_narrow_routines, native_narrow_routines;

}  // namespace hlod::gemm
