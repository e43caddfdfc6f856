// The kernels for the Cholesky factorisation and for triangular solves.

#include <algorithm>
#include <cmath>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace {

using namespace math;

/// A unit of work is one matrix of the batch.
template <class T>
class Cholesky final : public Kernel {
 public:
  explicit Cholesky(const proto::Matrices& spec) : n_(spec.rows()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * n_ * (n_ / 24 + 4);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * n_ * n_;
      if (!factor(a)) fill_with_nan(a, n_ * n_);
    }
  }

 private:
  /// A band of this many rows stays in cache while all the rows above it are applied to it.
  static constexpr int64_t kBand = 16;

  bool factor(T* a) const {
    for (int64_t first = 0; first < n_; first += kBand) {
      const int64_t last = std::min(first + kBand, n_);
      for (int64_t j = 0; j < last; ++j) {
        T* pivot = a + j * n_;
        if (j >= first) {
          const Real<T> square = std::real(pivot[j] - dot<true>(pivot, pivot, j));
          if (!(square > 0)) return false;
          pivot[j] = std::sqrt(square);
          std::fill(pivot + j + 1, pivot + n_, T{});
        }
        for (int64_t i = std::max(first, j + 1); i < last; ++i) {
          T* row = a + i * n_;
          row[j] = (row[j] - dot<true>(pivot, row, j)) / std::real(pivot[j]);
        }
      }
    }
    return true;
  }

  int64_t n_;
};

/// A unit of work is a panel, which is a few columns of the right-hand side.
template <class T>
class TriangularSolve final : public Kernel {
 public:
  explicit TriangularSolve(const proto::Matrices& spec)
      : n_(spec.rows()),
        columns_(spec.columns()),
        panels_((columns_ + kPanel - 1) / kPanel),
        unit_diagonal_(spec.unit_diagonal()) {
    units_ = spec.batch() * panels_;
    cycles_ = spec.batch() * columns_ * n_ * (n_ / 8 + 8);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    std::vector<T> solved(std::min(kPanel, columns_) * n_);
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t first = unit % panels_ * kPanel;
      const T* a = static_cast<const T*>(buffers[0]) + unit / panels_ * n_ * n_;
      T* x = static_cast<T*>(buffers[1]) + unit / panels_ * n_ * columns_ + first;
      if (first + kPanel <= columns_) {
        with_widest_vectors([&] { solve_panel(a, x, solved.data()); });
      } else {
        for (int64_t j = 0; j < columns_ - first; ++j) solve_column(a, x + j, solved.data());
      }
    }
  }

 private:
  /// A row of a panel fits in registers.
  static constexpr int64_t kPanel = 128 / sizeof(T);

  void solve_panel(const T* a, T* x, T* solved) const {
    for (int64_t i = 0; i < n_; ++i, a += n_, x += columns_) {
      T rest[kPanel];
      std::copy_n(x, kPanel, rest);
      for (int64_t k = 0; k < i; ++k) {
        const T factor = a[k];
        const T* row = solved + k * kPanel;
#pragma omp simd
        for (int64_t j = 0; j < kPanel; ++j) rest[j] -= times(factor, row[j]);
      }
      if (!unit_diagonal_) {
        for (T& value : rest) value /= a[i];
      }
      std::copy_n(rest, kPanel, x);
      std::copy_n(rest, kPanel, solved + i * kPanel);
    }
  }

  void solve_column(const T* a, T* x, T* solved) const {
    for (int64_t i = 0; i < n_; ++i, a += n_, x += columns_) {
      const T rest = *x - dot<false>(a, solved, i);
      *x = solved[i] = unit_diagonal_ ? rest : rest / a[i];
    }
  }

  int64_t n_, columns_, panels_;
  bool unit_diagonal_;
};

}  // namespace

std::unique_ptr<Kernel> make_cholesky(const proto::Matrices& spec) {
  checked_product("a Cholesky factorisation",
                  {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  return make_typed<Cholesky>(spec);
}

std::unique_ptr<Kernel> make_triangular_solve(const proto::Matrices& spec) {
  checked_product("a triangular solve", {spec.batch(), spec.rows(), spec.rows(), spec.columns()});
  return make_typed<TriangularSolve>(spec);
}

}  // namespace hlod
