#include <algorithm>

#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// An operand that is a batch of matrices.
struct Matrices {
  const Shape& shape;
  int64_t rows, columns;

  /// Returns the batch's dimensions, followed by `minor`.
  Ints each(std::initializer_list<int64_t> minor) const {
    Ints dims(shape.dims.begin(), shape.dims.end() - 2);
    dims.insert(dims.end(), minor);
    return dims;
  }
};

Matrices matrices(const Check& c, int operand) {
  const Shape& x = c.array(operand, kInexact);
  c.require(x.rank() >= 2, "a matrix needs a rank of 2 or more");
  return {x, x.dims[x.rank() - 2], x.dims.back()};
}

Matrices square_matrices(const Check& c) {
  const Matrices a = matrices(c, 0);
  c.require(a.rows == a.columns, "the matrix must be square");
  return a;
}

/// These calls go to their kernels as they are.
void require_kernel_form(const Check& c, const Matrices& a) {
  c.require(info(a.shape.element).bits >= 32, "the matrix must be f32, f64, c64 or c128");
  c.require(a.shape.elements() > 0, "the matrix cannot be empty");
}

}  // namespace

void fft(const Check& c) {
  const auto type = static_cast<FftType>(c.number(Attr::fft_type));
  const Shape& x = c.array(0, type == FftType::rfft ? kFloat : kComplex);
  const Ints& lengths = c.list(Attr::fft_length);
  c.require(!lengths.empty() && std::ssize(lengths) <= std::min(x.rank(), 3),
            "fft_length needs 1 to 3 items, and no more than the operand has dimensions");
  c.require(std::ranges::min(lengths) >= 0, "a length cannot be negative");
  c.require(info(x.element).bits >= 32, "a real operand must be f32 or f64");

  Ints signal = x.dims;
  std::ranges::copy_backward(lengths, signal.end());
  Ints half_spectrum = signal;
  if (signal.back() > 0) half_spectrum.back() = signal.back() / 2 + 1;
  if (type == FftType::irfft) {
    if (signal.back() == 0 && x.dims.back() == 1) half_spectrum.back() = 1;
    c.operand_is(0, x.element, half_spectrum);
    return c.result_is(component_type(x.element), signal);
  }
  c.operand_is(0, x.element, signal);
  if (type != FftType::rfft) return c.result_is(x);
  c.result_is(x.element == ElementType::f32 ? ElementType::c64 : ElementType::c128, half_spectrum);
}

void cholesky(const Check& c) { c.result_is(square_matrices(c).shape); }

void triangular_solve(const Check& c) {
  c.require(c.number(Attr::transpose) != static_cast<int>(Transpose::invalid),
            "it needs transpose_a");
  const Matrices a = square_matrices(c);
  const Matrices b = matrices(c, 1);
  c.operand_is(1, a.shape.element,
               c.number(Attr::left_side) ? a.each({a.rows, b.columns}) : a.each({b.rows, a.rows}));
  c.result_is(b.shape);
}

void cholesky_call(const Check& c) {
  const Matrices a = square_matrices(c);
  require_kernel_form(c, a);
  c.result_is_tuple({a.shape, {ElementType::s32, a.each({})}});
}

void lu(const Check& c) {
  const Matrices a = matrices(c, 0);
  require_kernel_form(c, a);
  c.result_is_tuple({a.shape,
                     {ElementType::s32, a.each({std::min(a.rows, a.columns)})},
                     {ElementType::s32, a.each({})}});
}

void tridiagonal_solve(const Check& c) {
  const Matrices b = matrices(c, 3);
  require_kernel_form(c, b);
  const ArrayType diagonal{b.shape.element, b.each({b.rows})};
  for (const int i : {0, 1, 2}) c.operand_is(i, diagonal.element, diagonal.dims);
  c.result_is_tuple({diagonal, diagonal, diagonal, b.shape, {ElementType::s32, b.each({})}});
}

void qr(const Check& c) {
  const Matrices a = matrices(c, 0);
  c.result_is_tuple({a.shape, {a.shape.element, a.each({std::min(a.rows, a.columns)})}});
}

void householder_product(const Check& c) {
  const Matrices a = matrices(c, 0);
  const Shape& scales = c.array(1);
  c.require(a.rows >= a.columns, "the matrix cannot have more columns than rows");
  c.require(scales.rank() > 0 && scales.dims.back() <= a.columns,
            "it needs a vector of scales, with no more of them than columns");
  c.operand_is(1, a.shape.element, a.each({scales.dims.back()}));
  c.result_is(a.shape);
}

void eigh(const Check& c) {
  const Matrices a = square_matrices(c);
  c.result_is_tuple({a.shape, {component_type(a.shape.element), a.each({a.rows})}});
}

/// The result's shape says what is wanted: the values alone, or U and the adjoint of V as well,
/// each either square or with one vector for each value.
void svd(const Check& c) {
  const Matrices a = matrices(c, 0);
  const int64_t count = std::min(a.rows, a.columns);
  const ArrayType values{component_type(a.shape.element), a.each({count})};
  if (c.result().is_array()) return c.result_is(values.element, values.dims);
  const auto& results = c.result().members;
  const Ints full_u = a.each({a.rows, a.rows}), full_v = a.each({a.columns, a.columns});
  const bool is_full =
      results.size() == 3 && results[1]->dims == full_u && results[2]->dims == full_v;
  c.result_is_tuple({values,
                     {a.shape.element, is_full ? full_u : a.each({a.rows, count})},
                     {a.shape.element, is_full ? full_v : a.each({count, a.columns})}});
}

}  // namespace hlod::hlo::rules
