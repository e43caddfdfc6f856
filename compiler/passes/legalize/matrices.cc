// FFTs and matrix factorisations. Each has a kernel that takes one form of the op, which
// proto/executable.proto describes. The rules here rewrite every other form into that one, and set
// Attr::index to mark an instruction that is already in it.

#include <array>
#include <cmath>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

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
                 {Attr::unit_diagonal, in.attributes.list(Attr::unit_diagonal)}}});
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

/// The Cholesky and triangular-solve kernels work a row at a time on one thread. So a large problem
/// is cut in two, with a matrix product between the halves. This returns the first half's size, or
/// 0 if the matrix should stay whole.
int64_t first_half(const Term& a) {
  constexpr int64_t kLargestWhole = 96, kGrain = 32;
  const int64_t size = a.dims().back();
  return size <= kLargestWhole || is_complex(a.type()) ? 0
                                                       : (size / 2 + kGrain - 1) / kGrain * kGrain;
}

/// Cuts a square matrix at `half`, and returns the three blocks on and below the diagonal.
std::array<Term, 3> lower_blocks(const Term& a, int64_t half) {
  const int64_t rows = a.rank() - 2, size = a.dims().back();
  const Term bottom = a.slice(rows, half, size);
  return {a.slice(rows, 0, half).slice(rows + 1, 0, half), bottom.slice(rows + 1, 0, half),
          bottom.slice(rows + 1, half, size)};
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

/// Returns a^-1 x, reading only the lower triangle of a.
Term solved(Builder& b, const Term& a, const Term& x, int64_t unit_diagonal) {
  const int64_t half = x.dims().back() < 8 ? 0 : first_half(a);
  if (half == 0) {
    const Instruction solve{Op::triangular_solve, {}, {}, {{Attr::unit_diagonal, {unit_diagonal}}}};
    return {b, plain(b, solve, &b.shape(x.id()), {a.id(), x.id()})};
  }
  const int64_t rows = a.rank() - 2;
  const auto [first, below, second] = lower_blocks(a, half);
  const Term top = solved(b, first, x.slice(rows, 0, half), unit_diagonal);
  const Term rest = x.slice(rows, half, a.dims().back()) - matrix_product(b, below, top);
  return Term::concatenate({top, solved(b, second, rest, unit_diagonal)}, rows);
}

/// Returns the lower Cholesky factor. If there is none, at least the last element is NaN.
Term factored(Builder& b, const Term& a) {
  const int64_t half = first_half(a);
  if (half == 0) return {b, plain(b, {Op::cholesky}, &b.shape(a.id()), {a.id()})};
  const int64_t rows = a.rank() - 2;
  const auto [first, below, second] = lower_blocks(a, half);
  const Term top = factored(b, first);
  const Term beside = solved(b, top, below.transposed(), 0);
  const Term last = factored(b, second - matrix_product(b, beside.transposed(), beside));
  return Term::concatenate({top.pad(rows + 1, 0, a.dims().back() - half, b.splat(a.type(), {}, 0)),
                            Term::concatenate({beside.transposed(), last}, rows + 1)},
                           rows);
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

/// Compares each element's row with its column.
Term row_to_column(Builder& b, hlo::Direction direction, const Ints& dims) {
  const int64_t rows = std::ssize(dims) - 2;
  return Term::iota(b, ElementType::s64, dims, rows)
      .compare(direction, Term::iota(b, ElementType::s64, dims, rows + 1));
}

Id custom_call(Builder& b, hlo::CustomCallKind kind, const Shape* shape, Ids operands) {
  return b.add(
      {Op::custom_call, shape, std::move(operands), {{Attr::target, {custom_call_number(kind)}}}});
}

/// Returns the batch dimensions and then the length of the diagonal. The matrices must not be wide.
Ints diagonal_dims(const Term& a) {
  return picked(a.dims(), other_dims(a.rank(), Ints{a.rank() - 2}));
}

/// Returns the singular values of a square matrix, and then U and V' if `in` asks for them.
std::vector<Term> square_svd(Builder& b, const Instruction& in, const Term& a) {
  const Shape* values = b.array(component_type(a.type()), diagonal_dims(a));
  if (in.shape->is_array()) return {{b, plain(b, in, values, {a.id()})}};
  const Shape* matrix = &b.shape(a.id());
  const Id all = plain(b, in, b.module().shapes.tuple({values, matrix, matrix}), {a.id()});
  return {{b, b.element(all, 0)}, {b, b.element(all, 1)}, {b, b.element(all, 2)}};
}

/// Does the same for a tall matrix, and gives U `u_columns` columns. If a = Q R and R = U S V',
/// then a = (Q U) S V'. A full U ends with the columns of Q that a does not span.
std::vector<Term> tall_svd(Builder& b, const Instruction& in, const Term& a, int64_t u_columns) {
  const int64_t rows = a.rank() - 2, n = a.dims().back();
  const Shape* both =
      b.module().shapes.tuple({&b.shape(a.id()), b.array(a.type(), diagonal_dims(a))});
  const Id qr = custom_call(b, hlo::CustomCallKind::qr, both, {a.id()});
  const Term reflectors(b, b.element(qr, 0));
  const Term top = reflectors.slice(rows, 0, n);
  std::vector<Term> parts =
      square_svd(b, in, where(row_to_column(b, hlo::Direction::le, top.dims()), top, 0));
  if (parts.size() == 1) return parts;
  const Id padded = reflectors.pad(rows + 1, 0, u_columns - n, b.splat(a.type(), {}, 0)).id();
  const Term q(b, custom_call(b, hlo::CustomCallKind::householder_product, &b.shape(padded),
                              {padded, b.element(qr, 1)}));
  const Term spanned = matrix_product(b, q.slice(rows + 1, 0, n), parts[1]);
  parts[1] = Term::concatenate({spanned, q.slice(rows + 1, n, u_columns)}, rows + 1);
  return parts;
}

}  // namespace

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
  if (is_plain(in)) return std::nullopt;
  const auto as_lower = [&](const Term& x) {
    return in.attributes.number(Attr::lower) ? x : x.transposed();
  };
  Term factor = factored(b, as_lower(operand(b, in, 0)));
  if (first_half(factor) > 0) {
    const int64_t rows = factor.rank() - 2, size = factor.dims().back();
    const Term last = factor.at(rows + 1, size - 1).at(rows, size - 1);
    const Term succeeded = last == last;
    factor = where(succeeded.repeat(rows, size).repeat(rows, size), factor, double{NAN});
  }
  return as_lower(factor).to(in.shape->element).id();
}

/// The kernel solves from the left with a lower triangle. But x a = y is a' x' = y', and an upper
/// triangle becomes a lower one when its rows and columns are reversed.
std::optional<Id> expand_triangular_solve(Builder& b, const Instruction& in) {
  if (is_plain(in)) return std::nullopt;
  const auto transpose = static_cast<hlo::Transpose>(in.attributes.number(Attr::transpose));
  const bool left = in.attributes.number(Attr::left_side) != 0;
  const bool flips = (transpose != hlo::Transpose::none) == left;
  const bool lower = (in.attributes.number(Attr::lower) != 0) != flips;
  const int64_t rows = in.shape->rank() - 2;

  Term a = operand(b, in, 0);
  Term x = operand(b, in, 1);
  if (transpose == hlo::Transpose::adjoint) a = a.conjugate();
  if (flips) a = a.transposed();
  if (!left) x = x.transposed();
  if (!lower) {
    a = a.reverse({rows, rows + 1});
    x = x.reverse({rows});
  }
  x = solved(b, a, x, in.attributes.number(Attr::unit_diagonal));
  if (!lower) x = x.reverse({rows});
  return (left ? x : x.transposed()).to(in.shape->element).id();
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
  const Term a = operand(b, in, 0);
  const bool lower = in.attributes.number(Attr::config) != 0;
  return matrix_and_vector(b, in, lower ? a.transposed() : a.conjugate());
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
  const std::vector<Term> parts =
      a.dims()[rows] == a.dims().back() ? square_svd(b, in, a) : tall_svd(b, in, a, u_columns);
  if (results.empty()) return parts[0].to(in.shape->element).id();
  const Term u = is_wide ? adjoint(parts[2]) : parts[1];
  const Term v_adjoint = is_wide ? adjoint(parts[1]) : parts[2];
  return b.tuple({parts[0].to(results[0]->element).id(), u.to(results[1]->element).id(),
                  v_adjoint.to(results[2]->element).id()});
}

}  // namespace hlod::passes
