// Fourier transforms and triangular matrices, each straight from its definition.

#include <cmath>
#include <numbers>

#include "tests/reference/ops.h"

namespace hlod::reference {
namespace {

/// An array in extended precision, so that a result is rounded only once.
struct WideArray {
  Ints dims;
  std::vector<Complex> values;

  explicit WideArray(const Ints& dims) : dims(dims), values(product(dims)) {}
  explicit WideArray(const Array& x) : WideArray(x.type.dims) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = x.at(i);
  }

  int64_t rows() const { return dims[dims.size() - 2]; }
  int64_t columns() const { return dims.back(); }
  int64_t matrices() const { return product(IntSpan(dims).first(dims.size() - 2)); }
  /// Returns row `i` and column `j` of one matrix of the batch, or of that matrix's transpose.
  Complex& entry(int64_t matrix, int64_t i, int64_t j, bool transposed) {
    if (transposed) std::swap(i, j);
    return values[(matrix * rows() + i) * columns() + j];
  }

  /// Rounds the elements to `type`. Where `type` has a shorter dimension, the rest is dropped.
  Array narrowed(const ArrayType& type) const {
    Array result = tabulate(type, [&](const Ints& index) {
      return rounded(type.element, values[position_of(index, dims)]);
    });
    result.accuracy = Accuracy::per_array;
    return result;
  }
};

void transform(WideArray& x, int64_t dim, bool inverse) {
  const int64_t n = x.dims[dim];
  std::vector<Complex> roots(n), signal(n);
  for (int64_t k = 0; k < n; ++k) {
    roots[k] = std::polar<Real>(1, (inverse ? 2 : -2) * std::numbers::pi_v<Real> * k / n);
  }
  for_each_row(x.dims, dim, [&](const Ints& row) {
    for (int64_t j = 0; j < n; ++j) signal[j] = x.values[row[j]];
    for (int64_t k = 0; k < n; ++k) {
      Complex sum;
      for (int64_t j = 0; j < n; ++j) sum += signal[j] * roots[j * k % n];
      x.values[row[k]] = inverse ? sum / static_cast<Real>(n) : sum;
    }
  });
}

/// Completes the spectrum of a real signal along its last dimension, where it is symmetric.
WideArray mirrored(const WideArray& half, const Ints& dims) {
  WideArray whole(dims);
  for_each_index(dims, [&](const Ints& index) {
    const bool is_given = index.back() < half.dims.back();
    Ints from = index;
    if (!is_given) from.back() = dims.back() - index.back();
    const Complex value = half.values[position_of(from, half.dims)];
    whole.values[position_of(index, dims)] = is_given ? value : std::conj(value);
  });
  return whole;
}

}  // namespace

Arrays fft(const Step& step) {
  const auto type = static_cast<hlo::FftType>(step.number(Attr::fft_type));
  const bool inverse = type == hlo::FftType::ifft || type == hlo::FftType::irfft;
  const int last = step.result().rank() - 1;
  WideArray x(step.operand(0));
  for (int64_t d = last + 1 - std::ssize(step.list(Attr::fft_length)); d <= last; ++d) {
    if (d == last && type == hlo::FftType::irfft) x = mirrored(x, step.result().dims);
    transform(x, d, inverse);
  }
  return {x.narrowed(step.result())};
}

Arrays cholesky(const Step& step) {
  // An upper factor is the transpose of the lower factor of the transposed matrix.
  const bool upper = step.number(Attr::lower) == 0;
  WideArray a(step.operand(0)), factor(a.dims);
  const int64_t n = a.rows();
  for (int64_t matrix = 0; matrix < a.matrices(); ++matrix) {
    const auto l = [&](int64_t i, int64_t j) -> Complex& {
      return factor.entry(matrix, i, j, upper);
    };
    bool is_definite = true;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        Complex rest = a.entry(matrix, i, j, upper);
        for (int64_t k = 0; k < j; ++k) rest -= l(i, k) * std::conj(l(j, k));
        if (i == j && !(rest.real() > 0)) is_definite = false;
        l(i, j) = i == j ? std::sqrt(rest.real()) : rest / l(j, j).real();
      }
    }
    if (!is_definite) std::fill_n(&l(0, 0), n * n, Complex(NAN, NAN));
  }
  return {factor.narrowed(step.result())};
}

Arrays triangular_solve(const Step& step) {
  // X A = B is solved as its transpose, A' X' = B'.
  const bool on_right = step.number(Attr::left_side) == 0;
  const auto how = static_cast<hlo::Transpose>(step.number(Attr::transpose));
  const bool transposed = (how != hlo::Transpose::none) != on_right;
  const bool lower = (step.number(Attr::lower) != 0) != transposed;
  WideArray a(step.operand(0)), x(step.operand(1));
  if (how == hlo::Transpose::adjoint) {
    for (Complex& value : a.values) value = std::conj(value);
  }
  const int64_t n = a.rows();
  const auto row_at = [&](int64_t turn) { return lower ? turn : n - 1 - turn; };
  for (int64_t matrix = 0; matrix < a.matrices(); ++matrix) {
    for (int64_t column = 0; column < (on_right ? x.rows() : x.columns()); ++column) {
      for (int64_t turn = 0; turn < n; ++turn) {
        const int64_t i = row_at(turn);
        Complex& unknown = x.entry(matrix, i, column, on_right);
        for (int64_t earlier = 0; earlier < turn; ++earlier) {
          const int64_t k = row_at(earlier);
          unknown -= a.entry(matrix, i, k, transposed) * x.entry(matrix, k, column, on_right);
        }
        if (step.number(Attr::unit_diagonal) == 0) unknown /= a.entry(matrix, i, i, false);
      }
    }
  }
  return {x.narrowed(step.result())};
}

}  // namespace hlod::reference
