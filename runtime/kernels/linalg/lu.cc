// The kernel for the LU factorisation with partial pivoting. It picks the pivots that LAPACK's
// getrf does, and like that it goes on past a column with no pivot.

#include <algorithm>
#include <cmath>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/blocks.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace {

using namespace math;

/// Factors a small matrix, a row at a time. The pivots count from 1.
template <class T>
void eliminate(View<T> a, int32_t* pivots) {
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    int64_t best = j;
    Real<T> largest = pivot_size(a(j, j));
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const Real<T> size = pivot_size(a(i, j));
      best = size > largest ? i : best;
      largest = size > largest ? size : largest;
    }
    pivots[j] = static_cast<int32_t>(best + 1);
    T* top = &a(j, 0);
    for (int64_t k = 0; k < a.columns; ++k) std::swap(top[k], a(best, k));
    const Divisor<T> pivot(largest == 0 ? T{1} : top[j]);
    for (int64_t i = j + 1; i < a.rows; ++i) {
      T* row = &a(i, 0);
      const T factor = row[j] = row[j] / pivot;
      for (int64_t k = j + 1; k < a.columns; ++k) row[k] -= times(factor, top[k]);
    }
  }
}

/// Factors a narrow, column-major panel by Crout's method, which writes each element once. A
/// vector's worth of zeros follows each column.
template <class T>
void factor_panel(View<T> a, int32_t* pivots) {
  using V = Lanes<T>;
  const int64_t pitch = a.column_step;
  for (int64_t j = 0; j < a.columns; ++j) {
    T* column = &a(0, j);
    V sizes{};
    for (int64_t i = j; i < a.rows; i += V::kCount) {
      V rest = V::at(column + i);
      for (int64_t k = 0; k < j; ++k) rest.all -= column[k] * V::at(a.data + k * pitch + i).all;
      V::at(column + i) = rest;
      rest.all = rest.all < 0 ? -rest.all : rest.all;
      sizes.all = rest.all > sizes.all ? rest.all : sizes.all;
    }
    T largest = 0;
    for (int lane = 0; lane < V::kCount; ++lane) largest = std::max(largest, T{sizes.all[lane]});
    int64_t best = j;
    while (best + 1 < a.rows && std::abs(column[best]) < largest) ++best;
    pivots[j] = static_cast<int32_t>(best + 1);
    for (int64_t k = 0; k < a.columns; ++k)
      std::swap(a.data[k * pitch + j], a.data[k * pitch + best]);

    if (const T pivot = column[j]; pivot != 0) {
      for (int64_t i = j + 1; i < a.rows; i += V::kCount) V::at(column + i).all /= pivot;
    }
    for (T* later = column + pitch; later < a.data + a.columns * pitch; later += pitch) {
      T rest = later[j];
      for (int64_t k = 0; k < j; ++k) rest -= a.data[k * pitch + j] * later[k];
      later[j] = rest;
    }
  }
}

/// Factors a real matrix of any size.
template <class T>
class BlockedLu {
 public:
  BlockedLu(Isa isa, View<T> a, int32_t* pivots)
      : isa_(isa),
        a_(a),
        pivots_(pivots),
        // A pitch that is a power of two would put every column in the same sets of the cache.
        pitch_((a.rows + Lanes<T>::kCount + 15) / 16 * 16 | 16),
        scratch_(pitch_ * std::min(kPanel, a.columns)) {}

  void run() {
    const int64_t count = std::min(a_.rows, a_.columns);
    factor(0, count);
    if (count < a_.columns) solve<T>(isa_, {a_.left(count), Part::lower, true}, a_.right(count));
  }

 private:
  static constexpr int64_t kPanel = 16;

  /// Factors the columns [begin, end), to which all earlier ones have been applied.
  void factor(int64_t begin, int64_t end) {
    const View<T> a = a_.below(begin).column_range(begin, end);
    if (a.columns <= kPanel) return factor_columns(a, begin);
    const int64_t half = half_of(a.columns);
    const View<T> top = a.above(half), bottom = a.below(half);
    factor(begin, begin + half);
    solve<T>(isa_, {top.left(half), Part::lower, true}, top.right(half));
    subtract_product(isa_, bottom.right(half), bottom.left(half), top.right(half));
    factor(begin + half, end);
  }

  void factor_columns(View<T> a, int64_t first) {
    const View<T> panel{scratch_.data(), a.rows, a.columns, 1, pitch_};
    copy(a, panel);
    with_widest_vectors([&] {
      for (int64_t j = 0; j < a.columns; ++j) std::fill_n(&panel(a.rows, j), Lanes<T>::kCount, 0);
      factor_panel(panel, pivots_ + first);
      for (int64_t j = first; j < first + a.columns; ++j) {
        pivots_[j] += static_cast<int32_t>(first);
        if (pivots_[j] == j + 1 || a.columns == a_.columns) continue;
        std::swap_ranges(&a_(j, 0), &a_(j, a_.columns), &a_(pivots_[j] - 1, 0));
      }
    });
    copy(panel, a);
  }

  Isa isa_;
  View<T> a_;
  int32_t* pivots_;
  int64_t pitch_;
  Scratch<T> scratch_;
};

template <class T>
class Lu final : public BatchKernel {
 public:
  Lu(const proto::Matrices& spec, Isa isa)
      : BatchKernel(spec.batch(), spec.rows() * spec.columns() *
                                      (std::min(spec.rows(), spec.columns()) / 32 + 8)),
        rows_(spec.rows()),
        columns_(spec.columns()),
        isa_(isa) {}

 private:
  static constexpr int64_t kMostEliminated = 64;  ///< In elements.

  void run_problems(void* const* buffers, int64_t begin, int64_t end) const override {
    const auto each = [&](int64_t rows, int64_t columns, const auto& method) {
      const int64_t count = std::min(rows, columns);
      for (int64_t i = begin; i < end; ++i) {
        const auto a = View<T>::dense(buffers[0], i, rows, columns);
        method(a, static_cast<int32_t*>(buffers[1]) + i * count);
        int64_t zero = 0;
        while (zero < count && a(zero, zero) != T{}) ++zero;
        static_cast<int32_t*>(buffers[2])[i] = zero < count ? static_cast<int32_t>(zero + 1) : 0;
      }
    };
    const auto tiny = [&](auto n) {
      each(n, n, [](View<T> a, int32_t* pivots) { eliminate(a, pivots); });
    };
    if (rows_ == columns_ && if_tiny<T>(rows_, tiny)) return;
    each(rows_, columns_, [&](View<T> a, int32_t* pivots) { factor(a, pivots); });
  }

  void factor(View<T> a, int32_t* pivots) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (rows_ * columns_ > kMostEliminated) return BlockedLu<T>(isa_, a, pivots).run();
    }
    eliminate(a, pivots);
  }

  int64_t rows_, columns_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_lu(const proto::Matrices& spec, Isa isa) {
  checked_product("an LU factorisation", {spec.batch(), spec.rows(), spec.columns(),
                                          std::min(spec.rows(), spec.columns())});
  return make_typed<Lu>(spec, isa);
}

}  // namespace hlod
