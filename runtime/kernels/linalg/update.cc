// The update c -= a * b of a block in place, on the micro-kernels of gemm/. gemm.h has the terms.

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/kernels/gemm/matrix.h"
#include "runtime/kernels/gemm/workspace.h"
#include "runtime/kernels/linalg/blocks.h"

namespace hlod::math {
namespace {

using gemm::kMostTileRows;
using gemm::Range;
using gemm::Split;

/// Less work than this is not worth sharing.
constexpr int64_t kSharedUpdateCycles = 30'000;

template <class T>
const gemm::Routines<T>& routines_for(Isa isa) {
  const gemm::RoutineSet& set = isa == Isa::avx512 ? gemm::avx512_routines
                                : isa == Isa::avx2 ? gemm::avx2_routines
                                                   : gemm::portable_routines;
  if constexpr (std::is_same_v<T, float>) {
    return set.f32;
  } else {
    return set.f64;
  }
}

template <class T>
gemm::Matrix<T> as_operand(View<T> b) {
  return {b.data, b.row_step, b.column_step, b.rows, b.columns};
}

template <class T>
class Update {
 public:
  Update(const gemm::Routines<T>& routines, View<T> c, View<T> a, View<T> b, Part part)
      : routines_(routines), c_(c), a_(a), b_(b), part_(part) {
    int vectors = 1;
    while (vectors < routines.tile_vectors && vectors * routines.lanes < c.columns) ++vectors;
    width_ = vectors * routines.lanes;
    height_ = routines.tile_rows[vectors - 1];
  }

  void run() const {
    const int64_t cycles =
        c_.rows * std::max(c_.columns, width_) * a_.columns / routines_.lanes / 2;
    if (cycles < kSharedUpdateCycles) return rectangle({0, c_.rows}, {0, c_.columns});
    // Equal rectangles of a triangle are unequal work, so it is cut as if for more threads.
    const gemm::Grid grid = gemm::choose_grid(
        {1, c_.rows, c_.columns, height_, std::max<int64_t>(width_, gemm::kCacheLine / sizeof(T)),
         routines_.lanes, cycles, /*packs_a=*/false},
        thread_count() * (part_ == Part::lower ? 4 : 1));
    parallel_for(grid.units(), 1, [&](int64_t begin, int64_t end) {
      grid.for_each(begin, end,
                    [&](int64_t, Range rows, Range columns) { rectangle(rows, columns); });
    });
  }

 private:
  static constexpr int64_t kSlice = 256;

  void rectangle(Range rows, Range columns) const {
    if (part_ == Part::lower) columns.end = std::min(columns.end, rows.end);
    if (columns.size() <= 0) return;
    T* packed = gemm::Workspace<T>::of_this_thread().right;
    const Split slices = Split::at_most({0, a_.columns}, kSlice);
    const Split blocks = Split::at_most(
        columns, gemm::kMostBlockBytes / sizeof(T) / kSlice / width_ * width_, width_);
    for (int64_t block = 0; block < blocks.count(); ++block) {
      const Range these = blocks[block];
      if (part_ == Part::lower) rows.begin = std::max(rows.begin, these.begin);
      for (int64_t slice = 0; slice < slices.count(); ++slice) {
        const Range depth = slices[slice];
        routines_.pack(gemm::submatrix(as_operand(b_), depth, these), width_, packed);
        sweep(a_.column_range(depth.begin, depth.end), packed, rows, these);
      }
    }
  }

  /// Sweeps each strip of a slice of `a` across a packed block of b.
  void sweep(View<T> a, const T* packed, Range rows, Range columns) const {
    alignas(64) T strip[kSlice * kMostTileRows];
    const T* starts[kMostTileRows];
    // The columns of a strip are far apart unless they are packed, and may evict each other.
    const bool packs = a.column_step != 1 && columns.size() > width_;
    gemm::Tile<T> tile{.a = starts,
                       .a_step = packs ? kMostTileRows : a.column_step,
                       .runs = 1,
                       .depth = a.columns,
                       .b_step = width_,
                       .sign = -1};
    const int64_t periods =
        a.columns < 2 * routines_.fetch_period
            ? 0
            : gemm::divide_up(columns.size(), width_) * (a.columns / routines_.fetch_period);
    for (int64_t i = rows.begin; i < rows.end; i += height_) {
      const int64_t end = std::min(i + height_, rows.end);
      if (packs) pack(a.below(i), strip);
      for (int64_t row = i; row < end; ++row)
        starts[row - i] = packs ? strip + (row - i) : &a(row, 0);
      if (periods > 0 && end < rows.end) {
        tile.next_a = gemm::fetch_of(
            as_operand(a.row_range(end, std::min(end + height_, rows.end))), periods);
      }
      const int64_t last = part_ == Part::lower ? std::min(columns.end, end) : columns.end;
      for (int64_t j = columns.begin; j < last; j += width_) {
        tile.b = packed + (j - columns.begin) * a.columns;
        subtract(tile, {i, end}, {j, std::min(j + width_, last)});
      }
    }
  }

  /// Packs the first rows of a column-major `a`.
  static void pack(View<T> a, T* strip) {
    const auto columns_of = [&](auto height) {
      for (int64_t k = 0; k < a.columns; ++k) {
        std::memcpy(strip + k * kMostTileRows, &a(0, k), height * sizeof(T));
      }
    };
    if (a.rows < kMostTileRows) return columns_of(a.rows);
    columns_of(std::integral_constant<int64_t, kMostTileRows>());
  }

  void subtract(gemm::Tile<T>& tile, Range rows, Range columns) const {
    const int64_t last = columns.size() - 1;
    const auto multiply =
        routines_.tiles[last >> std::countr_zero<unsigned>(routines_.lanes)][rows.size() - 1];
    tile.last_lanes = static_cast<int>(last & (routines_.lanes - 1)) + 1;
    tile.accumulate = part_ == Part::whole || columns.end <= rows.begin + 1;
    if (tile.accumulate) {
      tile.c = &c_(rows.begin, columns.begin);
      tile.c_step = c_.row_step;
      return multiply(tile);
    }
    // This tile crosses the diagonal, and what lies above that must stay as it is.
    T sums[kMostTileRows * gemm::kMostTileVectors * gemm::kCacheLine / sizeof(T)];
    tile.c = sums;
    tile.c_step = width_;
    multiply(tile);
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      T* row = &c_(i, columns.begin);
      const int64_t count = std::min(columns.end, i + 1) - columns.begin;
      for (int64_t j = 0; j < count; ++j) row[j] -= sums[(i - rows.begin) * width_ + j];
    }
  }

  const gemm::Routines<T>& routines_;
  View<T> c_, a_, b_;
  Part part_;
  int64_t width_, height_;  ///< Of a whole tile.
};

/// Each element of `a` is used once, so it is read in place.
template <class T>
void update_vector(const gemm::Routines<T>& routines, View<T> c, View<T> a, const T* x) {
  constexpr int64_t kRows = 256;
  const auto multiply = a.column_step == 1 ? routines.dot_columns : routines.combine_rows;
  const auto update = [&](int64_t begin, int64_t end) {
    T products[kRows];
    for (int64_t first = begin; first < end; first += kRows) {
      const int64_t last = std::min(first + kRows, end);
      multiply(x, as_operand(a.row_range(first, last).transposed()), products);
      for (int64_t i = first; i < last; ++i) c(i, 0) -= products[i - first];
    }
  };
  const int64_t least_rows = std::max<int64_t>(2 * kSharedUpdateCycles / a.columns, 64);
  c.rows < 2 * least_rows ? update(0, c.rows) : parallel_for(c.rows, least_rows, update);
}

}  // namespace

template <class T>
void subtract_product(Isa isa, View<T> c, View<T> a, View<T> b, Part part) {
  const gemm::Routines<T>& routines = routines_for<T>(isa);
  if (c.columns == 1 && b.row_step == 1) return update_vector(routines, c, a, b.data);
  if (c.column_step != 1 && c.columns > 1) {
    return subtract_product(isa, c.transposed(), b.transposed(), a.transposed());
  }
  Update<T>(routines, c, a, b, part).run();
}

template void subtract_product(Isa, View<float>, View<float>, View<float>, Part);
template void subtract_product(Isa, View<double>, View<double>, View<double>, Part);

}  // namespace hlod::math
