// The singular value decomposition of a square matrix. Reflectors on both sides make the matrix
// real and bidiagonal (Golub and Kahan), and QR steps then make it diagonal. Those steps follow
// Demmel and Kahan, so even the smallest singular values of the bidiagonal keep all their digits.
//
// The signs of the singular vectors follow from which steps are taken. These are the steps that
// LAPACK's gesdd takes for up to 25 rows, so the signs are its own, unless rounding tips a
// decision.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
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
        u[i * n_ + j] = (n_ == 1 ? sign : 1) * u_[column + i];
        v_adjoint[j * n_ + i] = (n_ == 1 ? 1 : sign) * conjugate(v_[column + i]);
      }
    }
  }

 private:
  static constexpr W kRoundoff = std::numeric_limits<R>::epsilon() / 2;
  /// The relative change in a singular value that dropping a coupling may cause.
  static constexpr W kTolerance = (sizeof(R) == sizeof(float) ? 10 : 98.7) * kRoundoff;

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
    with_vectors_for<T>(size, [=, n = n_, image = image_.data()] {
      std::fill_n(image, size, T{});
      for (int64_t k = 0; k < size; ++k) subtract_scaled(image, -v[k], block + k * n, size);
      for (int64_t k = 0; k < size; ++k) {
        subtract_scaled(block + k * n, times(scale, conjugate(v[k])), image, size);
      }
    });
  }

  Chain<W> chain(int64_t from, int64_t to) { return {d_.data(), e_.data(), from, to}; }

  /// Given an estimate of the smallest singular value of the rows up to i, adds the next row.
  static W next_bound(W bound, const Chain<W>& b, int64_t i) {
    return bound == 0 ? 0 : std::abs(b.d(i + 1)) * (bound / (bound + std::abs(b.e(i))));
  }

  /// Returns a size of coupling that matters to no singular value.
  W negligible_coupling() {
    const Chain<W> whole = chain(0, n_ - 1);
    W bound = std::abs(d_[0]), smallest = bound;
    for (int64_t i = 0; i < whole.last; ++i) {
      smallest = std::min(smallest, bound = next_bound(bound, whole, i));
    }
    return std::max(kTolerance * smallest / std::sqrt(static_cast<W>(n_)),
                    kRoundoff * std::numeric_limits<R>::min());
  }

  bool diagonalise() {
    if (n_ == 1) return true;
    const W negligible = negligible_coupling();
    int64_t steps_left = 30 * n_, stepped_first = n_, stepped_last = -1;
    bool shrinks = true;
    for (int64_t last = n_ - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::abs(e_[first - 1]) > negligible) --first;
      if (first > 0) e_[first - 1] = 0;
      if (last - first < 2) {
        if (first < last) diagonalise_pair(first);
        last = first - 1;
        continue;
      }
      // The direction is chosen once for a block and all the pieces that it splits into.
      if (first > stepped_last || last < stepped_first) {
        shrinks = std::abs(d_[first]) >= std::abs(d_[last]);
      }
      if (!advance(shrinks ? chain(first, last) : chain(last, first))) continue;
      if (steps_left-- == 0) return false;
      stepped_first = first;
      stepped_last = last;
    }
    return true;
  }

  /// Solves rows i and i + 1 directly, from the end with the larger element, and puts the larger
  /// singular value first.
  void diagonalise_pair(int64_t i) {
    const bool grows = std::abs(d_[i + 1]) > std::abs(d_[i]);
    const W f = d_[i + grows], g = e_[i], h = d_[i + !grows];
    const W sum = std::abs(f) + std::abs(h), difference = std::abs(f) - std::abs(h);
    const W outer = std::sqrt(sum * sum + g * g),
            inner = std::sqrt(difference * difference + g * g);
    // The larger value is the mean of those two roots. This has no subtraction that could cancel.
    const W excess = (1 / (outer + sum) + 1 / (inner + difference)) / 2;
    Rotation<W> right(f, g * excess * ((outer + inner) / 2 + std::abs(f)));
    Rotation<W> left(f * right.cosine + g * right.sine, h * right.sine);
    d_[i] = left.image;
    d_[i + 1] = f * h / left.image;
    if (grows) {
      std::swap(left.cosine, right.sine);
      std::swap(left.sine, right.cosine);
    }
    rotate_vectors(chain(i, i + 1), 0, left, right);
  }

  /// Splits the block at a negligible coupling, or else takes a QR step. Says whether it stepped.
  bool advance(const Chain<W> b) {
    if (std::abs(b.e(b.last - 1)) <= kTolerance * std::abs(b.d(b.last))) {
      b.e(b.last - 1) = 0;
      return false;
    }
    W bound = std::abs(b.d(0)), smallest = bound, largest = bound;
    for (int64_t i = 0; i < b.last; ++i) {
      if (std::abs(b.e(i)) <= kTolerance * bound) {
        b.e(i) = 0;
        return false;
      }
      smallest = std::min(smallest, bound = next_bound(bound, b, i));
      largest = std::max({largest, std::abs(b.e(i)), std::abs(b.d(i + 1))});
    }
    // A shift converges much faster, but its rounding errors are relative to the largest element.
    const W shift =
        static_cast<W>(n_) * kTolerance * smallest > kRoundoff * largest ? shift_of(b) : 0;
    const bool shift_matters = shift * shift > kRoundoff * b.d(0) * b.d(0);
    shift_matters ? shifted_step(b, shift) : unshifted_step(b);
    return true;
  }

  /// Returns the smaller singular value of the last two rows.
  static W shift_of(const Chain<W>& b) {
    const W p = std::abs(b.d(b.last - 1)), q = std::abs(b.d(b.last)),
            square = b.e(b.last - 1) * b.e(b.last - 1);
    return 2 * p * q /
           (std::sqrt((p + q) * (p + q) + square) + std::sqrt((p - q) * (p - q) + square));
  }

  void shifted_step(const Chain<W>& b, W shift) {
    W x = (b.d(0) - shift) * (b.d(0) + shift), bulge = b.d(0) * b.e(0);
    W d = b.d(0), e = b.e(0);
    for (int64_t i = 0; i < b.last; ++i) {
      const Rotation right(x, bulge);
      if (i > 0) b.e(i - 1) = right.image;
      const Rotation left(right.cosine * d + right.sine * e, right.sine * b.d(i + 1));
      const W above = right.cosine * e - right.sine * d, next = right.cosine * b.d(i + 1);
      b.d(i) = left.image;
      x = left.cosine * above + left.sine * next;
      d = left.cosine * next - left.sine * above;
      if (i + 1 < b.last) {
        bulge = left.sine * b.e(i + 1);
        e = left.cosine * b.e(i + 1);
      }
      rotate_vectors(b, i, left, right);
    }
    b.d(b.last) = d;
    b.e(b.last - 1) = x;
  }

  /// Without a shift a step needs no subtraction, so nothing cancels. It also moves any zero on the
  /// diagonal to the end.
  void unshifted_step(const Chain<W>& b) {
    Rotation<W> left(1, 0), right(1, 0);
    for (int64_t i = 0; i < b.last; ++i) {
      right = {b.d(i) * right.cosine, b.e(i)};
      if (i > 0) b.e(i - 1) = left.sine * right.image;
      left = {left.cosine * right.image, b.d(i + 1) * right.sine};
      b.d(i) = left.image;
      rotate_vectors(b, i, left, right);
    }
    const W rest = b.d(b.last) * right.cosine;
    b.d(b.last) = rest * left.cosine;
    b.e(b.last - 1) = rest * left.sine;
  }

  /// Seen from its last row, the matrix is transposed, so U and V change places.
  void rotate_vectors(const Chain<W>& b, int64_t i, const Rotation<W>& left,
                      const Rotation<W>& right) {
    if (u_.empty()) return;
    left.apply((b.step > 0 ? u_ : v_).data(), n_, b.row(i), b.row(i + 1));
    right.apply((b.step > 0 ? v_ : u_).data(), n_, b.row(i), b.row(i + 1));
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
  return make_typed<Svd>(spec);
}

}  // namespace hlod
