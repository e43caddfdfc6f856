#pragma once

// The blocked matrix multiply that both dots and convolutions use. This folder uses these terms:
//   tile    A piece of the result that fits in registers. A micro-kernel computes it.
//   strip   The rows of a that one tile takes. A band is several strips.
//   panel   The columns of b that one tile takes. A block is several panels.
//   slice   A part of the contracted axis k that is summed in one pass.

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "runtime/kernels/gemm/matrix.h"
#include "runtime/kernels/gemm/partition.h"
#include "runtime/kernels/gemm/routines.h"
#include "runtime/kernels/gemm/running_totals.h"
#include "runtime/kernels/gemm/workspace.h"
#include "support/error.h"

namespace hlod::gemm {

/// As in proto::Factors.
struct Form {
  int64_t panel_columns = 0, slice_depth = 0, block_bytes = 0;

  static Form of(const auto& factors) {
    return {factors.panel_columns(), factors.slice_depth(), factors.block_bytes()};
  }
};

/// Half of the L2 cache, within limits. The size of a block changes no bits.
inline int64_t usual_block_bytes() {
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE) / 2;
  return std::clamp(bytes, kMostBlockBytes / 2, kMostBlockBytes);
}

/// Computes c = a * b. It packs a block of b, unless all of b comes packed, and sweeps each strip
/// of a across the block while that stays in the L2 cache. Each tile also prefetches what comes
/// next, so that waiting for memory overlaps with arithmetic.
///
/// The slices depend only on the shape, and nothing else affects the order of an element's sum. So
/// the result has the same bits however it is divided among threads.
///
/// The left operand is an object with these members, so that a convolution can supply its own:
///   int64_t slices();
///   Range slice(int64_t index);                                      The slice's range of k.
///   void enter(int64_t slice);                                       Starts a slice.
///   void point(const Split& strips, int64_t strip, Tile<T>& tile);   Aims at the next strip.
///   Matrix<T> source(Range depth, Range rows, bool of_next_product); What to prefetch.
template <class T>
class Gemm {
 public:
  /// Only the sizes and steps of `b` are used. If `form` says that it is packed, only its sizes
  /// are. `packs_a` says whether the left operand copies each strip before it is used.
  Gemm(const Routines<T>& routines, int64_t m, const Matrix<T>& b, int64_t c_step,
       const Form& form = {}, bool packs_a = false)
      : routines_(routines),
        m_(m),
        n_(b.columns),
        k_(b.depth),
        c_step_(c_step),
        is_packed_(form.panel_columns != 0),
        packs_a_(packs_a) {
    const int64_t panel_columns = form.panel_columns;
    const int64_t columns = is_packed_ ? panel_columns : n_;
    const int64_t vectors =
        std::clamp<int64_t>((columns - 1) / routines.lanes + 1, 1, routines.tile_vectors);
    width_ = vectors * routines.lanes;
    if (is_packed_ && width_ != panel_columns) {
      refuse("a product has panels of {} columns, which is not a tile's width", panel_columns);
    }
    height_ = routines.tile_rows[vectors - 1];
    slice_depth_ =
        form.slice_depth > 0 ? std::min(form.slice_depth, kMostDepth) : choose_slice_depth(b);
    int64_t block_bytes = form.block_bytes > 0 ? form.block_bytes : usual_block_bytes();
    if (!is_packed_) block_bytes = std::min(block_bytes, kMostBlockBytes);
    const int64_t panel_bytes = std::min(k_, slice_depth_) * width_ * sizeof(T);
    block_columns_ = std::max<int64_t>(block_bytes / panel_bytes, 1) * width_;
  }

  /// How many elements a packed b has.
  int64_t packed_size() const { return round_up(n_, width_) * k_; }

  /// The greatest length of a slice.
  int64_t slice_depth() const { return slice_depth_; }

  /// Estimates the time as two vector multiply-adds a cycle, plus allowances for reading b, writing
  /// c and starting up.
  int64_t cycles() const { return (m_ + 8) * divide_up(n_, routines_.lanes) * (k_ + 4) / 2 + 150; }

  /// Divides one of `batches` equal products into units of work.
  Grid grid(int64_t batches, int threads) const {
    const int64_t grain = std::max<int64_t>(width_, kCacheLine / sizeof(T));
    return choose_grid({batches, m_, n_, height_, grain, routines_.lanes, cycles(), packs_a_},
                       threads);
  }

  /// Computes a rectangle of c. `next_b` is the data of this thread's next product, or null.
  template <class Left>
  void multiply(Left& a, const Matrix<T>& b, const T* next_b, T* c, Range rows, Range columns,
                Workspace<T>& workspace) const {
    const Split strips = Split::at_most(rows, height_);
    const Split blocks = Split::at_most(columns, block_columns_, width_);
    const Packing packing = packing_for(b, strips);
    const int64_t slices = a.slices();

    Tile<T> tile;
    tile.c_step = c_step_;
    for (int64_t block = 0; block < blocks.count(); ++block) {
      RunningTotals<T> totals(c + rows.begin * c_step_ + blocks.start(block), c_step_, rows.size(),
                              blocks[block].size());
      for (int64_t slice = 0; slice < slices; ++slice) {
        const Range depth = a.slice(slice);
        const Panels panels = prepare(b, depth, blocks[block], packing, workspace.right);
        a.enter(slice);
        tile.accumulate = slice % kMostSummedSlices > 0;
        if (slice > 0 && !tile.accumulate) totals.take();

        const bool last_slice = slice + 1 == slices;
        const bool last = last_slice && block + 1 == blocks.count();
        // The thread's next work is likely to be the columns that follow these.
        const bool goes_on = last && !next_b && is_packed_ && columns.end < n_;
        const bool fetches = depth.size() >= routines_.fetch_period &&
                             (last ? next_b || goes_on : is_packed_ || strips.count() > 1);
        const Range next_depth = a.slice(last_slice ? 0 : slice + 1);
        if (fetches) {
          Matrix<T> next = b;
          if (last && next_b) next.data = next_b;
          const Range next_columns =
              goes_on ? Range{columns.end, std::min(columns.end + blocks[0].size(), n_)}
                      : blocks[last ? 0 : block + last_slice];
          tile.next_b =
              fetch_of(memory_of(next, next_depth, next_columns), periods(panels, strips.count()));
        }

        for (int64_t band = 0; band < strips.count(); band += kBandStrips) {
          const int64_t end = std::min(band + kBandStrips, strips.count());
          if (end < strips.count() || fetches) {
            const Matrix<T> next = end < strips.count()
                                       ? a.source(depth, strips.span(end, kBandStrips), false)
                                       : a.source(next_depth, strips.span(0, kBandStrips), last);
            tile.next_a = fetch_of(next, periods(panels, end - band));
          }
          for (int64_t strip = band; strip < end; ++strip) {
            a.point(strips, strip, tile);
            const Range these = strips[strip];
            sweep(tile, these.size(), panels, strip == 0,
                  c + these.begin * c_step_ + blocks.start(block));
          }
        }
      }
      totals.give_back();
    }
  }

 private:
  enum class Packing { never, by_first_strip, beforehand, already };

  /// A block of b. Its panels from column `ready` on are in the buffer from the start.
  struct Panels {
    Matrix<T> source;
    Packing packing;
    int64_t ready;
    T* buffer;
    int64_t panel_depth;  ///< The rows from the start of one panel to the start of the next.
  };

  int64_t choose_slice_depth(const Matrix<T>& b) const {
    // Each slice is a pass over c, so slices are long unless that would cut b's rows too short.
    constexpr int64_t kFewRows = 256;
    const int64_t row_bytes = round_up(n_, width_) * sizeof(T);
    // A strip of a is packed again for each block, so the blocks have to be wide.
    if (packs_a_) {
      return std::min(routines_.block_bytes / std::min<int64_t>(row_bytes, 1024), kMostDepth / 2);
    }
    // A block still has several narrow panels if they are this deep.
    if (is_packed_ && width_ <= 16 && sizeof(T) == 4) return kMostDepth;
    if (is_packed_ || b.column_step != 1 || m_ > kFewRows) return kMostDepth / 2;
    // A single strip is limited by memory, and the hardware prefetchers follow only a few rows at
    // once.
    if (m_ <= height_ && b.column_step == 1 && row_bytes >= 1024) return 16;
    const int64_t block_row_bytes = std::min<int64_t>(row_bytes, 2048);
    return std::clamp<int64_t>(routines_.block_bytes / block_row_bytes, 128, kMostDepth);
  }

  Packing packing_for(const Matrix<T>& b, const Split& strips) const {
    if (is_packed_) return Packing::already;
    if (b.column_step != 1) return Packing::beforehand;
    // Unaligned vectors load from L2 at half speed, and large NumPy arrays are unaligned.
    const bool aligned = is_aligned(b, routines_.lanes * sizeof(T));
    const bool as_if_packed = aligned && std::abs(b.depth_step) <= width_;
    if (as_if_packed || strips.count() <= (aligned ? 3 : 1)) return Packing::never;
    const bool largest =
        width_ == routines_.tile_vectors * routines_.lanes && strips[0].size() == height_;
    return largest ? Packing::by_first_strip : Packing::beforehand;
  }

  /// The memory that holds a block of b. If b is packed, that has one row for each panel.
  Matrix<T> memory_of(const Matrix<T>& b, Range depth, Range columns) const {
    if (!is_packed_) return submatrix(b, depth, columns);
    return {b.data + columns.begin * k_ + depth.begin * width_, k_ * width_, 1,
            divide_up(columns.size(), width_), depth.size() * width_};
  }

  Panels prepare(const Matrix<T>& whole, Range depth, Range columns, Packing packing,
                 T* buffer) const {
    const Matrix<T> b = memory_of(whole, depth, columns);
    if (is_packed_) {
      return {{.depth = depth.size(), .columns = columns.size()},
              packing,
              0,
              const_cast<T*>(b.data),
              k_};
    }
    // Tiles read whole vectors, and only the widest tile can pack as it goes. So the last panel may
    // need packing here.
    const int64_t grain = packing == Packing::never ? routines_.lanes : width_;
    int64_t ready = 0;
    if (packing != Packing::beforehand) {
      ready = (b.columns & (grain - 1)) == 0 ? b.columns : b.columns / width_ * width_;
    }
    if (ready < b.columns) {
      routines_.pack(submatrix(b, {0, b.depth}, {ready, b.columns}), width_,
                     buffer + ready * b.depth);
    }
    return {b, packing, ready, buffer, b.depth};
  }

  /// Returns how many prefetch periods it takes to sweep this many strips.
  int64_t periods(const Panels& panels, int64_t strips) const {
    const Matrix<T>& b = panels.source;
    return strips * divide_up(b.columns, width_) * (b.depth / routines_.fetch_period);
  }

  void sweep(Tile<T>& tile, int64_t rows, const Panels& panels, bool first_strip, T* c) const {
    const Matrix<T>& b = panels.source;
    const int lane_bits = std::countr_zero<unsigned>(routines_.lanes);
    const bool packs = panels.packing == Packing::by_first_strip && first_strip;
    const int64_t unpacked = packs || panels.packing == Packing::never ? panels.ready : 0;
    for (int64_t j = 0; j < b.columns; j += width_) {
      const int64_t last = std::min(width_, b.columns - j) - 1;
      tile.packed = panels.buffer + j * panels.panel_depth;
      tile.b = j < unpacked ? b.data + j : tile.packed;
      tile.b_step = j < unpacked ? b.depth_step : width_;
      tile.c = c + j;
      tile.last_lanes = static_cast<int>(last & (routines_.lanes - 1)) + 1;
      if (packs && j < unpacked) {
        routines_.packing_tile(tile);
      } else {
        routines_.tiles[last >> lane_bits][rows - 1](tile);
      }
    }
  }

  const Routines<T>& routines_;
  int64_t m_, n_, k_, c_step_;
  bool is_packed_, packs_a_;
  int64_t width_, height_;  ///< Of a whole tile.
  int64_t slice_depth_, block_columns_;
};

}  // namespace hlod::gemm
