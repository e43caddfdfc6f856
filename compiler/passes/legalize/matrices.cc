// FFTs and matrix factorisations. Each has a kernel that takes one form of the op, which
// proto/executable.proto describes. The rules here rewrite every other form into that one, and set
// Attr::index to mark an instruction that is already in it.

#include "compiler/passes/legalize/matrices.h"

#include <cmath>

#include "compiler/ir/dim_lists.h"

namespace hlod::passes {
namespace {

bool is_plain(const Instruction& in) { return !in.attributes.list(Attr::index).empty(); }

/// Adds the same op on other operands, marked as being in its kernel's form.
Id plain(Builder& b, const Instruction& in, const Shape* shape, Ids operands) {
  return b.add({in.op,
                shape,
                std::move(operands),
                {{Attr::index, {0}},
                 {Attr::target, in.attributes.list(Attr::target)},
                 {Attr::config, in.attributes.list(Attr::config)}}});
}

/// Adds an FFT along one dimension, which Attr::index holds. A real FFT must have an even length.
Term transform(Builder& b, const Term& x, int64_t dim, hlo::FftType type, int64_t length,
               const Shape* result) {
  return {b, b.add({Op::fft,
                    result,
                    {x.id()},
                    {{Attr::index, {dim}},
                     {Attr::fft_type, {static_cast<int64_t>(type)}},
                     {Attr::fft_length, {length}}}})};
}

Term complex_transform(Builder& b, const Term& x, int64_t dim, bool inverse) {
  if (x.dims()[dim] == 1) return x;
  return transform(b, x, dim, inverse ? hlo::FftType::ifft : hlo::FftType::fft, x.dims()[dim],
                   &b.shape(x.id()));
}

Term operand(Builder& b, const Instruction& in, int number) {
  return Term(b, in.operands[number]).widened();
}

Term matrix_product(Builder& b, const Term& x, const Term& y) {
  const int64_t rows = x.rank() - 2;
  Ints dims = x.dims();
  dims.back() = y.dims().back();
  return {b, b.add({Op::dot,
                    b.array(x.type(), dims),
                    {x.id(), y.id()},
                    {{Attr::lhs_batch, counting(rows)},
                     {Attr::rhs_batch, counting(rows)},
                     {Attr::lhs_contracting, {rows + 1}},
                     {Attr::rhs_contracting, {rows}}}})};
}

/// Calls a kernel that returns a column-major matrix and a vector, as those of QR and eigh do.
Id matrix_and_vector(Builder& b, const Instruction& in, const Term& columns) {
  const Shape& vector = *in.shape->members[1];
  const Shape* shape = b.module().shapes.tuple(
      {&b.shape(columns.id()), b.array(info(vector.element).arithmetic, vector.dims)});
  const Id both = plain(b, in, shape, {columns.id()});
  return b.tuple({Term(b, b.element(both, 0)).transposed().to(in.shape->members[0]->element).id(),
                  b.convert(b.element(both, 1), vector.element)});
}

Term adjoint(const Term& a) { return a.transposed().conjugate(); }

/// Returns the matrices that `a` is the transposes of, if it is written so.
std::optional<Term> untransposed(Builder& b, const Term& a) {
  const Instruction& in = b[a.id()];
  const int64_t rows = a.rank() - 2;
  if (in.op != Op::transpose ||
      in.attributes.list(Attr::dimensions) != joined({counting(rows), {rows + 1, rows}})) {
    return std::nullopt;
  }
  return Term(b, in.operands[0]);
}

/// Returns the singular values of a square matrix, and then U and V' if `in` asks for them.
std::vector<Term> square_svd(Builder& b, const Instruction& in, const Term& a) {
  const Shape* values = b.array(component_type(a.type()), each_matrix(a, {a.dims().back()}));
  if (in.shape->is_array()) return {{b, plain(b, in, values, {a.id()})}};
  const Shape* matrix = &b.shape(a.id());
  const Id all = plain(b, in, b.module().shapes.tuple({values, matrix, matrix}), {a.id()});
  return {{b, b.element(all, 0)}, {b, b.element(all, 1)}, {b, b.element(all, 2)}};
}

/// Does the same for a tall matrix, and gives U `u_columns` columns. If a = Q R and R = U S V',
/// then a = (Q U) S V'. A full U ends with the columns of Q that a does not span.
///
/// If `a` is the adjoint of the given matrix, so is the R that is decomposed. That gives the
/// vectors the signs that LAPACK's have.
std::vector<Term> tall_svd(Builder& b, const Instruction& in, const Term& a, int64_t u_columns,
                           bool is_adjoint) {
  const int64_t rows = a.rank() - 2, n = a.dims().back();
  const Ids qr = custom_call(b, hlo::CustomCallKind::qr,
                             {&b.shape(a.id()), b.array(a.type(), each_matrix(a, {n}))}, {a.id()});
  const Term reflectors(b, qr[0]);
  const Term r = triangle(b, reflectors.slice(rows, 0, n), /*lower=*/false);
  std::vector<Term> parts = square_svd(b, in, is_adjoint ? adjoint(r) : r);
  if (parts.size() == 1) return parts;
  if (is_adjoint) parts = {parts[0], adjoint(parts[2]), adjoint(parts[1])};
  const Id padded = reflectors.pad(rows + 1, 0, u_columns - n, b.splat(a.type(), {}, 0)).id();
  const Term q(b, custom_call(b, hlo::CustomCallKind::householder_product, {&b.shape(padded)},
                              {padded, qr[1]})[0]);
  const Term spanned = matrix_product(b, q.slice(rows + 1, 0, n), parts[1]);
  parts[1] = Term::concatenate({spanned, q.slice(rows + 1, n, u_columns)}, rows + 1);
  return parts;
}

}  // namespace

Ints each_matrix(const Term& a, std::initializer_list<int64_t> minor) {
  Ints dims(a.dims().begin(), a.dims().end() - 2);
  dims.insert(dims.end(), minor);
  return dims;
}

Ids add_with_results(Builder& b, Instruction in, const std::vector<const Shape*>& results) {
  in.shape = results.size() == 1 ? results[0] : b.module().shapes.tuple(results);
  const Id all = b.add(std::move(in));
  if (results.size() == 1) return {all};
  Ids members;
  for (int64_t i = 0; i < std::ssize(results); ++i) members.push_back(b.element(all, i));
  return members;
}

Ids custom_call(Builder& b, hlo::CustomCallKind kind, const std::vector<const Shape*>& results,
                Ids operands, Ints config) {
  return add_with_results(
      b,
      {Op::custom_call,
       {},
       std::move(operands),
       {{Attr::target, {custom_call_number(kind)}}, {Attr::config, std::move(config)}}},
      results);
}

Term triangle(Builder& b, const Term& a, bool lower) {
  const Term row = Term::iota(b, ElementType::s64, a.dims(), a.rank() - 2);
  const Term column = Term::iota(b, ElementType::s64, a.dims(), a.rank() - 1);
  return where(lower ? row >= column : row <= column, a, 0);
}

Term or_nan(Builder& b, const Term& ok, const Term& x) {
  Term nan(b, b.splat(component_type(x.type()), x.dims(), NAN));
  if (is_complex(x.type())) nan = nan.apply(Op::complex, nan);
  return where({b, b.broadcast(ok.id(), x.dims(), counting(ok.rank()))}, x, nan);
}

/// A NaN does not make the factorisation fail, but it does reach the last element.
Term finish_cholesky(Builder& b, const Term& factor, const Term& info, bool lower) {
  const int64_t rows = factor.rank() - 2, size = factor.dims().back();
  const Term last = factor.at(rows + 1, size - 1).at(rows, size - 1);
  return or_nan(b, (info == 0) & (last == last), triangle(b, factor, lower));
}

std::optional<Id> expand_fft(Builder& b, const Instruction& in) {
  using enum hlo::FftType;
  if (is_plain(in)) return std::nullopt;
  const auto type = static_cast<hlo::FftType>(in.attributes.number(Attr::fft_type));
  const Ints& lengths = in.attributes.list(Attr::fft_length);
  const int64_t length = lengths.back();
  Term x(b, in.operands[0]);
  const int64_t last = x.rank() - 1;
  const bool pairs_up = length % 2 == 0 && length > 2;
  if (type == rfft && pairs_up) {
    x = transform(b, x, last, rfft, length, in.shape);
  } else if (type != irfft) {
    x = complex_transform(b, x.to(in.shape->element), last, type == ifft)
            .slice(last, 0, in.shape->dims.back());
  }
  for (int64_t dim = x.rank() - std::ssize(lengths); dim < last; ++dim) {
    x = complex_transform(b, x, dim, type == ifft || type == irfft);
  }
  if (type != irfft) return x.id();
  if (pairs_up) return transform(b, x, last, irfft, length, in.shape).id();
  if (length > 2) {
    x = Term::concatenate({x, x.slice(last, 1, (length + 1) / 2).reverse({last}).conjugate()},
                          last);
  }
  return complex_transform(b, x, last, true).apply(Op::real).id();
}

std::optional<Id> expand_cholesky(Builder& b, const Instruction& in) {
  const bool lower = in.attributes.number(Attr::lower) != 0;
  const auto as_lower = [&](const Term& x) { return lower ? x : x.transposed(); };
  const Term a = as_lower(operand(b, in, 0));
  const Ids results =
      custom_call(b, hlo::CustomCallKind::cholesky,
                  {&b.shape(a.id()), b.array(ElementType::s32, each_matrix(a, {}))}, {a.id()});
  return finish_cholesky(b, as_lower({b, results[0]}), {b, results[1]}, lower)
      .to(in.shape->element)
      .id();
}

/// The kernel takes no adjoint, and its Attr::lower is about the matrix after any transposition.
std::optional<Id> expand_triangular_solve(Builder& b, const Instruction& in) {
  using enum hlo::Transpose;
  if (is_plain(in)) return std::nullopt;
  const auto how = static_cast<hlo::Transpose>(in.attributes.number(Attr::transpose));
  Term a = operand(b, in, 0);
  const Term x = operand(b, in, 1);
  const std::optional<Term> source = untransposed(b, a);
  a = source.value_or(a);
  if (how == adjoint) a = a.conjugate();

  Instruction solve{Op::triangular_solve, &b.shape(x.id()), {a.id(), x.id()}, in.attributes};
  solve.attributes.set(Attr::index, {0});
  solve.attributes.set(Attr::lower, {(in.attributes.number(Attr::lower) != 0) == (how == none)});
  solve.attributes.set(
      Attr::transpose,
      {static_cast<int64_t>(source.has_value() == (how == none) ? transpose : none)});
  return b.convert(b.add(std::move(solve)), in.shape->element);
}

std::optional<Id> expand_qr(Builder& b, const Instruction& in) {
  if (is_plain(in)) return std::nullopt;
  return matrix_and_vector(b, in, operand(b, in, 0).transposed());
}

std::optional<Id> expand_householder_product(Builder& b, const Instruction& in) {
  if (is_plain(in)) return std::nullopt;
  const Id columns = operand(b, in, 0).transposed().id();
  const Term q(b, plain(b, in, &b.shape(columns), {columns, operand(b, in, 1).id()}));
  return q.transposed().to(in.shape->element).id();
}

std::optional<Id> expand_eigh(Builder& b, const Instruction& in) {
  if (is_plain(in)) return std::nullopt;
  return matrix_and_vector(b, in, operand(b, in, 0).transposed());
}

/// The kernel takes a square matrix. A wide one is the adjoint of a tall one, with U and V swapped.
std::optional<Id> expand_svd(Builder& b, const Instruction& in) {
  if (is_plain(in)) return std::nullopt;
  Term a = operand(b, in, 0);
  const int64_t rows = a.rank() - 2;
  const bool is_wide = a.dims()[rows] < a.dims().back();
  if (is_wide) a = adjoint(a);
  const std::vector<const Shape*>& results = in.shape->members;
  const int64_t u_columns = results.empty() ? 0
                            : is_wide       ? results[2]->dims[rows]
                                            : results[1]->dims.back();
  const std::vector<Term> parts = a.dims()[rows] == a.dims().back()
                                      ? square_svd(b, in, a)
                                      : tall_svd(b, in, a, u_columns, is_wide);
  if (results.empty()) return parts[0].to(in.shape->element).id();
  const Term u = is_wide ? adjoint(parts[2]) : parts[1];
  const Term v_adjoint = is_wide ? adjoint(parts[1]) : parts[2];
  return b.tuple({parts[0].to(results[0]->element).id(), u.to(results[1]->element).id(),
                  v_adjoint.to(results[2]->element).id()});
}

}  // namespace hlod::passes
