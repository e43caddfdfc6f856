// Kernels built on reflectors I - scale * v * v^H. Each v begins with a 1 that is not stored.
// Matrices are held by columns.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/library/library.h"
#include "runtime/library/matrix_math.h"
#include "runtime/library/widest_vectors.h"
#include "runtime/sizes.h"

namespace hlod {
namespace {

using namespace math;

/// Finds the reflector whose adjoint takes `x` to a real multiple of the first axis. Leaves that
/// multiple and the rest of v in `x`, and returns the scale.
template <class T>
T make_reflector(T* x, int64_t length) {
  // The range of a long double holds any double's square.
  const auto square = [](T value) {
    return std::norm(std::complex<long double>(std::real(value), std::imag(value)));
  };
  long double tail = 0;
  for (int64_t i = 1; i < length; ++i) tail += square(x[i]);
  const T head = x[0];
  if (tail == 0 && std::imag(head) == 0) return {};
  const auto norm = static_cast<Real<T>>(std::sqrt(tail + square(head)));
  const Real<T> image = std::real(head) < 0 ? norm : -norm;
  for (int64_t i = 1; i < length; ++i) x[i] /= head - image;
  x[0] = image;
  return (image - head) / image;
}

template <class T>
void reflect(const T* v, T scale, T* x, int64_t length) {
  constexpr int64_t kShortestWide = 64;
  const auto work = [=] {
    const T amount = times(scale, x[0] + dot<true>(v + 1, x + 1, length - 1));
    x[0] -= amount;
    subtract_scaled(x + 1, amount, v + 1, length - 1);
  };
  length < kShortestWide ? work() : with_widest_vectors(work);
}

/// Column `j` of a product of reflectors, of which number i starts at `diagonal[i * step]`.
template <class T>
void product_column(const T* diagonal, int64_t step, const T* scales, int64_t count, int64_t j,
                    T* column, int64_t rows) {
  std::fill_n(column, rows, T{});
  column[j] = 1;
  for (int64_t i = std::min(j + 1, count); i-- > 0;) {
    reflect(diagonal + i * step, scales[i], column + i, rows - i);
  }
}

/// Its units are matrices.
template <class T>
class Qr final : public Kernel {
 public:
  explicit Qr(const proto::Matrices& spec) : rows_(spec.rows()), columns_(spec.columns()) {
    units_ = spec.batch();
    cycles_ = units_ * rows_ * columns_ * (std::min(rows_, columns_) / 4 + 8);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    const int64_t count = std::min(rows_, columns_);
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * rows_ * columns_;
      T* scales = static_cast<T*>(buffers[1]) + unit * count;
      // A band of columns stays in cache while all the reflectors pass by.
      for (int64_t first = 0; first < columns_; first += kBand) {
        const int64_t last = std::min(first + kBand, columns_);
        for (int64_t i = 0; i < std::min(last, count); ++i) {
          T* v = a + i * rows_ + i;
          if (i >= first) scales[i] = make_reflector(v, rows_ - i);
          for (int64_t j = std::max(first, i + 1); j < last; ++j) {
            reflect(v, conjugate(scales[i]), a + j * rows_ + i, rows_ - i);
          }
        }
      }
    }
  }

 private:
  static constexpr int64_t kBand = 16;

  int64_t rows_, columns_;
};

/// Its units are columns.
template <class T>
class HouseholderProduct final : public Kernel {
 public:
  explicit HouseholderProduct(const proto::Matrices& spec)
      : rows_(spec.rows()), columns_(spec.columns()), count_(spec.reflectors()) {
    units_ = spec.batch() * columns_;
    cycles_ = units_ * rows_ * (count_ / 4 + 1);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t matrix = unit / columns_;
      product_column(static_cast<const T*>(buffers[0]) + matrix * rows_ * columns_, rows_ + 1,
                     static_cast<const T*>(buffers[1]) + matrix * count_, count_, unit % columns_,
                     static_cast<T*>(buffers[2]) + unit * rows_, rows_);
    }
  }

 private:
  int64_t rows_, columns_, count_;
};

/// Reflectors make the matrix real and tridiagonal, and shifted QR steps then make it diagonal.
/// Its units are matrices.
template <class T>
class Eigh final : public Kernel {
  using R = Real<T>;

 public:
  explicit Eigh(const proto::Matrices& spec) : n_(spec.rows()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * n_ * (2 * n_ + 50);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    std::vector<T> vectors(n_ * n_), scales(n_);
    std::vector<double> diagonal(n_), beside(n_);
    std::vector<int64_t> order(n_);
    for (int64_t unit = begin; unit < end; ++unit) {
      T* a = static_cast<T*>(buffers[0]) + unit * n_ * n_;
      R* values = static_cast<R*>(buffers[1]) + unit * n_;
      tridiagonalise(a, scales.data());
      std::fill_n(vectors.begin(), n_, T{});
      vectors[0] = 1;
      for (int64_t j = 0; j < n_; ++j) {
        diagonal[j] = std::real(a[j * n_ + j]);
        if (j == 0) continue;
        beside[j - 1] = std::real(a[(j - 1) * n_ + j]);
        vectors[j * n_] = 0;
        product_column(a + 1, n_ + 1, scales.data(), n_ - 1, j - 1, &vectors[j * n_ + 1], n_ - 1);
      }
      if (!diagonalise(diagonal, beside, vectors.data())) {
        std::fill_n(a, n_ * n_, T(NAN));
        std::fill_n(values, n_, NAN);
        continue;
      }
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int64_t j) { return diagonal[j]; });
      for (int64_t j = 0; j < n_; ++j) {
        values[j] = static_cast<R>(diagonal[order[j]]);
        std::copy_n(&vectors[order[j] * n_], n_, a + j * n_);
      }
    }
  }

 private:
  void tridiagonalise(T* a, T* scales) const {
    for (int64_t j = 0; j < n_; ++j) {
      a[j * n_ + j] = std::real(a[j * n_ + j]);
      for (int64_t i = 0; i < j; ++i) a[j * n_ + i] = conjugate(a[i * n_ + j]);
    }
    std::vector<T> v(n_), w(n_);
    for (int64_t j = 0; j + 1 < n_; ++j) {
      const int64_t m = n_ - j - 1;
      T* below = a + j * n_ + j + 1;
      T* rest = below + n_;
      const T scale = scales[j] = make_reflector(below, m);
      std::copy_n(below, m, v.begin());
      v[0] = 1;
      // Reflecting both sides subtracts v w^H + w v^H.
      for (int64_t i = 0; i < m; ++i) w[i] = scale * dot<true>(rest + i * n_, v.data(), m);
      subtract_scaled(w.data(), scale * dot<true>(w.data(), v.data(), m) / R{2}, v.data(), m);
      for (int64_t i = 0; i < m; ++i) {
        subtract_scaled(rest + i * n_, conjugate(w[i]), v.data(), m);
        subtract_scaled(rest + i * n_, conjugate(v[i]), w.data(), m);
      }
    }
  }

  /// `e[i]` couples `d[i]` and `d[i + 1]`. Fails for a matrix that is not finite.
  bool diagonalise(std::vector<double>& d, std::vector<double>& e, T* vectors) const {
    const auto is_negligible = [&](int64_t i) {
      return std::abs(e[i]) <=
             std::numeric_limits<double>::epsilon() * (std::abs(d[i]) + std::abs(d[i + 1]));
    };
    int64_t steps_left = 30 * n_;
    for (int64_t last = n_ - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && !is_negligible(first - 1)) --first;
      if (first == last) {
        --last;
      } else if (steps_left-- == 0 || !std::isfinite(e[last - 1])) {
        return false;
      } else {
        chase_bulge(d, e, first, last, vectors);
      }
    }
    return std::ranges::none_of(d, [](double value) { return std::isnan(value); });
  }

  /// One implicit QR step, shifted by the nearer eigenvalue of the last two rows.
  void chase_bulge(std::vector<double>& d, std::vector<double>& e, int64_t first, int64_t last,
                   T* vectors) const {
    const double gap = (d[last - 1] - d[last]) / (2 * e[last - 1]);
    const double shift = d[last] - e[last - 1] / (gap + std::copysign(std::hypot(gap, 1.0), gap));
    double x = d[first] - shift;
    double bulge = e[first];
    for (int64_t i = first; i < last; ++i) {
      const double length = std::hypot(x, bulge);
      const double c = length == 0 ? 1 : x / length;
      const double s = length == 0 ? 0 : bulge / length;
      if (i > first) e[i - 1] = length;
      const double mixed = s * (d[i + 1] - d[i]) + 2 * c * e[i];
      d[i] += s * mixed;
      d[i + 1] -= s * mixed;
      x = e[i] = c * mixed - e[i];
      if (i + 1 < last) {
        bulge = s * e[i + 1];
        e[i + 1] *= c;
      }
      rotate(vectors + i * n_, vectors + (i + 1) * n_, static_cast<R>(c), static_cast<R>(s));
    }
  }

  void rotate(T* __restrict x, T* __restrict y, R c, R s) const {
    for (int64_t i = 0; i < n_; ++i) {
      const T old = x[i];
      x[i] = c * old + s * y[i];
      y[i] = c * y[i] - s * old;
    }
  }

  int64_t n_;
};

}  // namespace

std::unique_ptr<Kernel> make_qr(const proto::Matrices& spec) {
  checked_product("a QR factorisation", {spec.batch(), spec.rows(), spec.columns(),
                                         std::min(spec.rows(), spec.columns())});
  return make_typed<Qr>(spec);
}

std::unique_ptr<Kernel> make_householder_product(const proto::Matrices& spec) {
  checked_product("a product of reflectors",
                  {spec.batch(), spec.rows(), spec.columns(), spec.reflectors()});
  return make_typed<HouseholderProduct>(spec);
}

std::unique_ptr<Kernel> make_eigh(const proto::Matrices& spec) {
  checked_product("an eigenproblem", {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  return make_typed<Eigh>(spec);
}

}  // namespace hlod
