// The kernel for the Hermitian eigenproblem. Householder reflectors make the matrix real and
// tridiagonal, and shifted QR steps then make it diagonal. Matrices are column-major.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/linalg/reflectors.h"
#include "runtime/kernels/linalg/rotations.h"
#include "runtime/kernels/linalg/scaling.h"

namespace hlod {
namespace {

using namespace math;

/// Holds the working memory for matrices of one size.
template <class T>
class EigenSolver {
  using R = Real<T>;
  using W = Wide<T>;

 public:
  explicit EigenSolver(int64_t n)
      : n_(n), vectors_(n * n), scales_(n), v_(n), w_(n), d_(n), e_(n), order_(n) {}

  /// Reads the lower triangle of `a`, and leaves the eigenvectors in its place. Fails for a matrix
  /// that is not finite.
  bool solve(T* a, R* values) {
    for (int64_t j = 0; j < n_; ++j) {
      a[j * n_ + j] = std::real(a[j * n_ + j]);
      for (int64_t i = 0; i < j; ++i) a[j * n_ + i] = conjugate(a[i * n_ + j]);
    }
    const Scaling scaling(a, n_ * n_);
    if (!scaling.is_finite()) return false;
    scaling.apply(a, n_ * n_);
    tridiagonalise(a);
    product_below_diagonal(a, scales_.data(), n_, vectors_.data());
    if (!diagonalise()) return false;

    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](int64_t j) { return std::pair(d_[j], j); });
    for (int64_t j = 0; j < n_; ++j) {
      values[j] = static_cast<R>(d_[order_[j]]);
      std::copy_n(&vectors_[order_[j] * n_], n_, a + j * n_);
    }
    scaling.undo(values, n_);
    return true;
  }

 private:
  void tridiagonalise(T* a) {
    for (int64_t j = 0; j < n_; ++j) {
      d_[j] = std::real(a[j * n_ + j]);
      const int64_t m = n_ - j - 1;
      if (m == 0) break;
      T* below = a + j * n_ + j + 1;
      const T scale = scales_[j] = make_reflector(below, m);
      e_[j] = std::real(below[0]);
      std::copy_n(below, m, v_.begin());
      v_[0] = 1;
      // Reflecting both sides of the rest subtracts v w^H + w v^H from it.
      with_vectors_for(m, [=, n = n_, rest = below + n_, v = v_.data(), w = w_.data()] {
        for (int64_t i = 0; i < m; ++i) w[i] = times(scale, dot<true>(rest + i * n, v, m));
        subtract_scaled(w, times(scale, dot<true>(w, v, m)) / R{2}, v, m);
        for (int64_t i = 0; i < m; ++i) {
          subtract_scaled(rest + i * n, conjugate(w[i]), v, m);
          subtract_scaled(rest + i * n, conjugate(v[i]), w, m);
        }
      });
    }
  }

  /// The test is against the geometric mean of the neighbours, so that the small eigenvalues of a
  /// graded matrix keep their digits.
  bool is_negligible(int64_t i) const {
    constexpr W kRoundoff = std::numeric_limits<R>::epsilon() / 2;
    constexpr W kFloor = std::numeric_limits<R>::min();
    return e_[i] * e_[i] <= kRoundoff * kRoundoff * (std::abs(d_[i] * d_[i + 1]) + kFloor * kFloor);
  }

  bool diagonalise() {
    int64_t steps_left = 30 * n_;
    for (int64_t last = n_ - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && !is_negligible(first - 1)) --first;
      if (first > 0) e_[first - 1] = 0;
      if (first == last) {
        --last;
      } else if (steps_left-- == 0) {
        return false;
      } else {
        chase_bulge(first, last);
      }
    }
    return true;
  }

  /// One implicit QR step, shifted by the nearer eigenvalue of the last two rows.
  void chase_bulge(int64_t first, int64_t last) {
    const W gap = (d_[last - 1] - d_[last]) / 2, square = e_[last - 1] * e_[last - 1];
    const W shift = d_[last] - square / (gap + std::copysign(std::sqrt(gap * gap + square), gap));
    // Row i stays in registers between iterations, since long doubles are slow to store and load.
    W d = d_[first], e = e_[first];
    W x = d - shift, bulge = e;
    for (int64_t i = first; i < last; ++i) {
      const Rotation rotation(x, bulge);
      const W c = rotation.cosine, s = rotation.sine, next = d_[i + 1];
      if (i > first) e_[i - 1] = rotation.length;
      const W mixed = s * (next - d) + 2 * c * e;
      d_[i] = d + s * mixed;
      d = next - s * mixed;
      x = c * mixed - e;
      bulge = s * e_[i + 1];
      e = c * e_[i + 1];
      rotation.apply(&vectors_[i * n_], n_);
    }
    d_[last] = d;
    e_[last - 1] = x;
  }

  int64_t n_;
  std::vector<T> vectors_, scales_, v_, w_;
  std::vector<W> d_, e_;  ///< The tridiagonal matrix, in which e_[i] couples d_[i] and d_[i + 1].
  std::vector<int64_t> order_;
};

/// A unit of work is one matrix of the batch.
template <class T>
class Eigh final : public Kernel {
 public:
  explicit Eigh(const proto::Matrices& spec) : n_(spec.rows()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * n_ * (2 * n_ + 50);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    EigenSolver<T> solver(n_);
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * n_ * n_;
      Real<T>* values = static_cast<Real<T>*>(buffers[1]) + unit * n_;
      if (solver.solve(a, values)) continue;
      fill_with_nan(a, n_ * n_);
      fill_with_nan(values, n_);
    }
  }

 private:
  int64_t n_;
};

}  // namespace

std::unique_ptr<Kernel> make_eigh(const proto::Matrices& spec) {
  checked_product("an eigenproblem", {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  if (spec.rows() == 0) refuse("the executable is damaged: an eigenproblem is empty");
  return make_typed<Eigh>(spec);
}

}  // namespace hlod
