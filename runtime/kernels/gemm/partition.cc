#include "runtime/kernels/gemm/partition.h"

#include <numeric>

#include "runtime/abi/cycles.h"

namespace hlod::gemm {
namespace {

/// The cycles for each k that a product's multiply-adds take.
double arithmetic(const ProductWork& work) { return 0.5 * work.m * work.n / work.lanes; }

/// How much more than its share the busiest of `takers` gets of so many equal pieces, as a ratio.
double imbalance(int64_t pieces, int64_t takers) {
  return static_cast<double>(round_up(pieces, takers)) / static_cast<double>(pieces);
}

/// Estimates the cycles for each k that all the units spend on reading and packing their operands,
/// and that threads spend waiting for one that has more to do.
double overhead(const ProductWork& work, const Grid& grid, int threads) {
  const double per_row = work.packs_a ? 1.2 : 0.2;
  const double per_column = 0.6;
  const double busiest = imbalance(divide_up(work.n, work.column_grain), grid.columns.count()) *
                         imbalance(work.batches * grid.units(), threads);
  return per_row * grid.columns.count() * work.m + per_column * grid.rows.count() * work.n +
         (busiest - 1) * arithmetic(work);
}

/// The grid with the least overhead, among those with `units` units or as many as there can be.
Grid grid_of(const ProductWork& work, int64_t units, int threads) {
  const int64_t most_down = divide_up(work.m, work.least_rows);
  const auto with = [&](int64_t across) {
    return Grid{Split({0, work.m}, std::min(divide_up(units, across), most_down)),
                Split({0, work.n}, across, work.column_grain)};
  };
  int64_t across = std::min(divide_up(work.n, work.column_grain), units);
  Grid best = with(across);
  for (--across; across * most_down >= units; --across) {
    const Grid grid = with(across);
    if (overhead(work, grid, threads) <= overhead(work, best, threads)) best = grid;
  }
  return best;
}

}  // namespace

int64_t units_wanted(int64_t batches, int64_t cycles, int threads, int per_thread) {
  if (threads <= 1) return 1;
  const int64_t least = std::min<int64_t>(cycles_per_chunk(threads), 8000);
  const int64_t affordable = std::max<int64_t>(cycles / least, 1);
  if (affordable < threads) return divide_up(affordable, batches);
  const int64_t units = std::min<int64_t>(affordable / threads, per_thread) * threads;
  const int64_t each = divide_up(units, batches);
  // A small batch may not divide evenly among the threads, so its pieces are made to.
  const int64_t even = threads / std::gcd<int64_t>(batches, threads);
  return batches < 4 * threads && even <= 4 ? round_up(each, even) : each;
}

Grid choose_grid(const ProductWork& work, int threads) {
  threads = std::max(threads, 1);
  const auto cut = [&](int per_thread) {
    const int64_t cycles = work.batches * work.cycles_each;
    return grid_of(work, units_wanted(work.batches, cycles, threads, per_thread), threads);
  };
  const Grid coarsest = cut(1);
  const double budget = overhead(work, coarsest, threads) + 0.05 * arithmetic(work);
  for (const int per_thread : {4, 2}) {
    if (const Grid finer = cut(per_thread); overhead(work, finer, threads) <= budget) return finer;
  }
  return coarsest;
}

}  // namespace hlod::gemm
