// The kernel for the Hermitian eigenproblem. Householder reflectors make the matrix real and
// tridiagonal, and shifted QR steps then make it diagonal. Matrices are column-major.
//
// The signs of the eigenvectors follow from which steps are taken. These are the steps that
// LAPACK's syevd takes for up to 25 rows, so the signs are its own, unless rounding tips a
// decision.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/kernels.h"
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

  /// Reads one triangle of `a`, and leaves the eigenvectors in its place. Fails for a matrix that
  /// is not finite.
  bool solve(T* a, bool is_upper, R* values) {
    // An upper triangle becomes a lower one when its rows and columns are reversed.
    if (is_upper) std::reverse(a, a + n_ * n_);
    for (int64_t j = 0; j < n_; ++j) {
      a[j * n_ + j] = std::real(a[j * n_ + j]);
      for (int64_t i = 0; i < j; ++i) a[j * n_ + i] = conjugate(a[i * n_ + j]);
    }
    const Scaling scaling(a, n_ * n_);
    if (!scaling.is_finite()) return false;
    scaling.apply(a, n_ * n_);
    tridiagonalise(a);
    product_below_diagonal(a, scales_.data(), n_, vectors_.data());
    if (is_upper) {
      std::ranges::reverse(vectors_);
      std::ranges::reverse(d_);
      std::reverse(e_.begin(), e_.end() - 1);
    }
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
      with_vectors_for<T>(m, [=, n = n_, rest = below + n_, v = v_.data(), w = w_.data()] {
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
  static bool is_negligible(const Chain<W>& t, int64_t i) {
    constexpr W kRoundoff = std::numeric_limits<R>::epsilon() / 2;
    constexpr W kFloor = std::numeric_limits<R>::min();
    return t.e(i) * t.e(i) <=
           kRoundoff * kRoundoff * (std::abs(t.d(i) * t.d(i + 1)) + kFloor * kFloor);
  }

  Chain<W> chain(int64_t from, int64_t to) { return {d_.data(), e_.data(), from, to}; }

  bool diagonalise() {
    const Chain<W> whole = chain(0, n_ - 1);
    for (int64_t first = 0, last; first + 1 < n_; first = last + 1) {
      for (last = first; last + 1 < n_ && !is_negligible(whole, last);) ++last;
      if (last == first) continue;
      const bool shrinks = std::abs(d_[last]) < std::abs(d_[first]);
      if (!diagonalise(shrinks ? chain(first, last) : chain(last, first))) return false;
    }
    return true;
  }

  bool diagonalise(const Chain<W>& t) {
    int64_t steps_left = 30 * n_;
    for (int64_t last = t.last; last > 0;) {
      int64_t first = last;
      while (first > 0 && !is_negligible(t, first - 1)) --first;
      if (first > 0) t.e(first - 1) = 0;
      if (last - first < 2) {
        if (first < last) diagonalise_pair(std::min(t.row(first), t.row(last)));
        last = first - 1;
      } else if (steps_left-- == 0) {
        return false;
      } else {
        chase_bulge(chain(t.row(first), t.row(last)));
      }
    }
    return true;
  }

  /// Solves rows i and i + 1 directly, and puts first the eigenvalue of the larger magnitude.
  void diagonalise_pair(int64_t i) {
    const W a = d_[i], b = e_[i], c = d_[i + 1], root = std::sqrt((a - c) * (a - c) + 4 * b * b);
    d_[i] = (a + c + (a + c < 0 ? -root : root)) / 2;
    d_[i + 1] = (a * c - b * b) / d_[i];
    // This is an eigenvector, and its larger element is made positive.
    const W x = -2 * b, y = a - c + (a < c ? -root : root);
    Rotation<W> rotation(x, y);
    W &cosine = rotation.cosine, &sine = rotation.sine;
    if (std::abs(y) > std::abs(x) && sine < 0) std::tie(cosine, sine) = std::pair(-cosine, -sine);
    if ((a + c < 0) == (a < c)) std::tie(cosine, sine) = std::pair(-sine, cosine);
    rotation.apply(vectors_.data(), n_, i, i + 1);
  }

  /// One implicit QR step, shifted by the nearer eigenvalue of the last two rows.
  void chase_bulge(const Chain<W> t) {
    const int64_t last = t.last;
    const W gap = (t.d(last - 1) - t.d(last)) / 2, square = t.e(last - 1) * t.e(last - 1);
    const W shift = t.d(last) - square / (gap + std::copysign(std::sqrt(gap * gap + square), gap));
    // Row i stays in registers between iterations, since long doubles are slow to store and load.
    W d = t.d(0), e = t.e(0);
    W x = d - shift, bulge = e;
    for (int64_t i = 0; i < last; ++i) {
      const Rotation rotation(x, bulge);
      const W c = rotation.cosine, s = rotation.sine, next = t.d(i + 1);
      if (i > 0) t.e(i - 1) = rotation.image;
      const W mixed = s * (next - d) + 2 * c * e;
      t.d(i) = d + s * mixed;
      d = next - s * mixed;
      x = c * mixed - e;
      if (i + 1 < last) {
        bulge = s * t.e(i + 1);
        e = c * t.e(i + 1);
      }
      rotation.apply(vectors_.data(), n_, t.row(i), t.row(i + 1));
    }
    t.d(last) = d;
    t.e(last - 1) = x;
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
  explicit Eigh(const proto::Matrices& spec) : n_(spec.rows()), is_upper_(spec.upper()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * n_ * (2 * n_ + 50);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    EigenSolver<T> solver(n_);
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * n_ * n_;
      Real<T>* values = static_cast<Real<T>*>(buffers[1]) + unit * n_;
      if (solver.solve(a, is_upper_, values)) continue;
      fill_with_nan(a, n_ * n_);
      fill_with_nan(values, n_);
    }
  }

 private:
  int64_t n_;
  bool is_upper_;
};

}  // namespace

std::unique_ptr<Kernel> make_eigh(const proto::Matrices& spec) {
  checked_product("an eigenproblem", {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  return make_typed<Eigh>(spec);
}

}  // namespace hlod
