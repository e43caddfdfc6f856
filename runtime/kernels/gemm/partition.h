#pragma once

// Dividing a matrix product into pieces, for the caches and for threads.

#include <algorithm>
#include <cstdint>

namespace hlod::gemm {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// A range cut into nearly equal pieces, at multiples of `grain` from its beginning.
class Split {
 public:
  Split() = default;
  Split(Range whole, int64_t pieces, int64_t grain = 1)
      : whole_(whole), grain_(grain), grains_each_(whole.size()) {
    if (pieces == 1) return;  // A division is a noticeable part of a tiny product.
    const int64_t grains = divide_up(whole.size(), grain);
    count_ = std::min(pieces, grains);
    grains_each_ = grains / count_;
    longer_ = grains % count_;
  }

  /// Makes the fewest pieces that are at most `limit` long. `limit` is a multiple of `grain`.
  static Split at_most(Range whole, int64_t limit, int64_t grain = 1) {
    return {whole, whole.size() <= limit ? 1 : divide_up(whole.size(), limit), grain};
  }

  int64_t count() const { return count_; }
  int64_t start(int64_t piece) const {
    const int64_t grains = piece * grains_each_ + std::min(piece, longer_);
    return std::min(whole_.begin + grains * grain_, whole_.end);
  }
  Range span(int64_t first, int64_t pieces) const { return {start(first), start(first + pieces)}; }
  Range operator[](int64_t piece) const { return span(piece, 1); }

 private:
  Range whole_;
  int64_t grain_ = 1;
  int64_t count_ = 1;
  int64_t grains_each_ = 0;
  int64_t longer_ = 0;
};

/// The units of work of a product: rectangles of each batch index's result, in row-major order. A
/// thread's share is then a band of rows, as it is in the elementwise kernels before and after.
struct Grid {
  Split rows;
  Split columns;

  int64_t units() const { return rows.count() * columns.count(); }

  /// Calls body(batch, rows, columns) for units [begin, end). Neighbouring units are merged into
  /// one call, so that they share the packing of their operands.
  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    const int64_t across = columns.count();
    int64_t batch = begin / units();
    int64_t row = begin % units() / across;
    int64_t column = begin % across;
    for (int64_t left = end - begin; left > 0;) {
      const int64_t wide = std::min(left, across - column);
      const int64_t below = rows.count() - row;
      const int64_t tall = wide < across ? 1 : left >= below * across ? below : left / across;
      body(batch, rows.span(row, tall), columns.span(column, wide));
      left -= wide * tall;
      column = 0;
      row += tall;
      if (row == rows.count()) {
        row = 0;
        ++batch;
      }
    }
  }
};

/// Calls body(batch, rows) for a range of the rows of all batch indices, which have `m` each.
template <class Body>
void for_each_batch(Range rows, int64_t m, const Body& body) {
  for (int64_t batch = rows.begin / m; batch * m < rows.end; ++batch) {
    body(batch,
         Range{std::max<int64_t>(rows.begin - batch * m, 0), std::min(rows.end - batch * m, m)});
  }
}

/// Returns how many units to divide each batch index into, given the cycles that all of them take.
/// If there is enough work, every thread gets the same number of units, up to `per_thread`.
int64_t units_wanted(int64_t batches, int64_t cycles, int threads, int per_thread = 4);

/// The facts about a batch of products that decide how it is divided.
struct ProductWork {
  int64_t batches, m, n;
  int64_t least_rows, column_grain;
  int lanes;
  int64_t cycles_each;
  bool packs_a;
};

/// Weighs finer units, which balance the threads better, against the cost of each unit reading its
/// operands again.
Grid choose_grid(const ProductWork& work, int threads);

}  // namespace hlod::gemm
