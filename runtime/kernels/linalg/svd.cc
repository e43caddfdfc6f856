// The singular value decomposition of a square matrix. Reflectors on both sides make the matrix
// real and bidiagonal (Golub and Kahan), and QR steps then make it diagonal. Those steps follow
// Demmel and Kahan, so even the smallest singular values of the bidiagonal keep all their digits.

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

/// Holds the working memory for matrices of one size. Its own matrices are column-major, and those
/// that it takes and returns are row-major.
template <class T>
class SvdSolver {
  using R = Real<T>;
  using W = Wide<T>;

 public:
  SvdSolver(int64_t n, bool with_vectors)
      : n_(n),
        a_(n * n),
        row_reflectors_(n * n),
        u_(with_vectors ? n * n : 0),
        v_(u_.size()),
        column_scales_(n),
        row_scales_(n),
        image_(n),
        d_(n),
        e_(n),
        order_(n) {}

  /// Writes the singular values in falling order. Fails for a matrix that is not finite.
  bool solve(const T* matrix, R* values) {
    const Scaling scaling(matrix, n_ * n_);
    if (!scaling.is_finite()) return false;
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) a_[j * n_ + i] = matrix[i * n_ + j];
    }
    scaling.apply(a_.data(), n_ * n_);
    bidiagonalise();
    if (!u_.empty()) {
      for (int64_t j = 0; j < n_; ++j) {
        product_column(a_.data(), n_ + 1, column_scales_.data(), n_, j, &u_[j * n_], n_);
      }
      product_below_diagonal(row_reflectors_.data(), row_scales_.data(), n_, v_.data());
    }
    if (!diagonalise()) return false;

    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](int64_t j) { return std::pair(-std::abs(d_[j]), j); });
    for (int64_t j = 0; j < n_; ++j) values[j] = static_cast<R>(std::abs(d_[order_[j]]));
    scaling.undo(values, n_);
    return true;
  }

  /// Writes U and the adjoint of V, for the matrix that was last solved.
  void write_vectors(T* u, T* v_adjoint) const {
    for (int64_t j = 0; j < n_; ++j) {
      const int64_t column = order_[j] * n_;
      const R sign = d_[order_[j]] < 0 ? -1 : 1;
      for (int64_t i = 0; i < n_; ++i) {
        u[i * n_ + j] = u_[column + i];
        v_adjoint[j * n_ + i] = sign * conjugate(v_[column + i]);
      }
    }
  }

 private:
  static constexpr W kRoundoff = std::numeric_limits<R>::epsilon() / 2;

  void bidiagonalise() {
    for (int64_t j = 0; j < n_; ++j) {
      T* column = &a_[j * n_ + j];
      const int64_t m = n_ - j - 1;
      column_scales_[j] = make_reflector(column, m + 1);
      d_[j] = std::real(column[0]);
      if (m == 0) break;

      T* v = &row_reflectors_[j * n_ + j + 1];
      for (int64_t k = 0; k < m; ++k) {
        T* other = column + (k + 1) * n_;
        reflect(column, conjugate(column_scales_[j]), other, m + 1);
        v[k] = conjugate(other[0]);
      }
      row_scales_[j] = make_reflector(v, m);
      e_[j] = std::real(v[0]);
      v[0] = 1;
      reflect_rows(v, row_scales_[j], column + n_ + 1, m);
    }
  }

  /// Multiplies the square block at `block` by a reflector on its right.
  void reflect_rows(const T* v, T scale, T* block, int64_t size) {
    with_vectors_for(size, [=, n = n_, image = image_.data()] {
      std::fill_n(image, size, T{});
      for (int64_t k = 0; k < size; ++k) subtract_scaled(image, -v[k], block + k * n, size);
      for (int64_t k = 0; k < size; ++k) {
        subtract_scaled(block + k * n, times(scale, conjugate(v[k])), image, size);
      }
    });
  }

  bool diagonalise() {
    constexpr W kFloor = kRoundoff * std::numeric_limits<R>::min();
    int64_t steps_left = 30 * n_;
    for (int64_t last = n_ - 1; last > 0;) {
      if (std::abs(e_[last - 1]) <= std::max(kFloor, kRoundoff * std::abs(d_[last]))) {
        --last;
        continue;
      }
      int64_t first = last - 1;
      while (first > 0 && std::abs(e_[first - 1]) > kFloor) --first;
      if (!advance(first, last)) continue;
      if (steps_left-- == 0) return false;
    }
    return true;
  }

  /// Splits the block at a negligible coupling, or else takes a QR step. Says whether it stepped.
  bool advance(int64_t first, int64_t last) {
    // `bound` estimates the smallest singular value of the rows so far.
    W bound = std::abs(d_[first]), smallest = bound, largest = bound;
    for (int64_t i = first; i < last; ++i) {
      const W coupling = std::abs(e_[i]), next = std::abs(d_[i + 1]);
      if (coupling <= kRoundoff * bound) {
        e_[i] = 0;
        return false;
      }
      bound = next * (bound / (bound + coupling));
      smallest = std::min(smallest, bound);
      largest = std::max({largest, coupling, next});
    }
    // A shift converges much faster, but its rounding errors are relative to the largest element.
    const W tolerable = static_cast<W>(n_) * kRoundoff * smallest;
    if (largest * std::numeric_limits<W>::epsilon() < tolerable) {
      shifted_step(first, last);
    } else {
      unshifted_step(first, last);
    }
    return true;
  }

  /// The shift is the smaller singular value of the last two rows.
  void shifted_step(int64_t first, int64_t last) {
    const W p = std::abs(d_[last - 1]), q = std::abs(d_[last]),
            square = e_[last - 1] * e_[last - 1];
    const W shift =
        2 * p * q / (std::sqrt((p + q) * (p + q) + square) + std::sqrt((p - q) * (p - q) + square));
    W x = (d_[first] - shift) * (d_[first] + shift);
    W bulge = d_[first] * e_[first];
    for (int64_t i = first; i < last; ++i) {
      const Rotation right(x, bulge);
      if (i > first) e_[i - 1] = right.length;
      const Rotation left(right.cosine * d_[i] + right.sine * e_[i], right.sine * d_[i + 1]);
      const W above = right.cosine * e_[i] - right.sine * d_[i], next = right.cosine * d_[i + 1];
      d_[i] = left.length;
      x = e_[i] = left.cosine * above + left.sine * next;
      d_[i + 1] = left.cosine * next - left.sine * above;
      if (i + 1 < last) {
        bulge = left.sine * e_[i + 1];
        e_[i + 1] *= left.cosine;
      }
      rotate_vectors(i, left, right);
    }
  }

  /// Without a shift a step needs no subtraction, so nothing cancels. It also moves any zero on the
  /// diagonal to the end.
  void unshifted_step(int64_t first, int64_t last) {
    Rotation<W> left(1, 0), right(1, 0);
    for (int64_t i = first; i < last; ++i) {
      right = {d_[i] * right.cosine, e_[i]};
      if (i > first) e_[i - 1] = left.sine * right.length;
      left = {left.cosine * right.length, d_[i + 1] * right.sine};
      d_[i] = left.length;
      rotate_vectors(i, left, right);
    }
    const W rest = d_[last] * right.cosine;
    d_[last] = rest * left.cosine;
    e_[last - 1] = rest * left.sine;
  }

  void rotate_vectors(int64_t i, const Rotation<W>& left, const Rotation<W>& right) {
    if (u_.empty()) return;
    left.apply(&u_[i * n_], n_);
    right.apply(&v_[i * n_], n_);
  }

  int64_t n_;
  std::vector<T> a_, row_reflectors_, u_, v_, column_scales_, row_scales_, image_;
  std::vector<W> d_, e_;  ///< The bidiagonal matrix, in which e_[i] is to the right of d_[i].
  std::vector<int64_t> order_;
};

/// A unit of work is one matrix of the batch.
template <class T>
class Svd final : public Kernel {
 public:
  explicit Svd(const proto::Matrices& spec) : n_(spec.rows()), with_vectors_(spec.with_vectors()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * n_ * (3 * n_ + 100);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    SvdSolver<T> solver(n_, with_vectors_);
    for (int64_t unit = begin; unit < end; ++unit) {
      const auto matrix = [&](int i) { return static_cast<T*>(buffers[i]) + unit * n_ * n_; };
      Real<T>* values = static_cast<Real<T>*>(buffers[1]) + unit * n_;
      if (solver.solve(matrix(0), values)) {
        if (with_vectors_) solver.write_vectors(matrix(2), matrix(3));
        continue;
      }
      fill_with_nan(values, n_);
      if (!with_vectors_) continue;
      fill_with_nan(matrix(2), n_ * n_);
      fill_with_nan(matrix(3), n_ * n_);
    }
  }

 private:
  int64_t n_;
  bool with_vectors_;
};

}  // namespace

std::unique_ptr<Kernel> make_svd(const proto::Matrices& spec) {
  checked_product("a singular value decomposition",
                  {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  if (spec.rows() == 0) refuse("the executable is damaged: a matrix to decompose is empty");
  return make_typed<Svd>(spec);
}

}  // namespace hlod
