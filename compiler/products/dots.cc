// Chooses how a canonical dot is computed.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/products/arranger.h"
#include "proto/executable.pb.h"

namespace hlod::products {
namespace {

using enum ElementType;

constexpr int64_t kBandsOfTerms = 8;

int64_t rows_of(const Term& x) { return x.dims()[x.rank() - 2]; }
int64_t columns_of(const Term& x) { return x.dims().back(); }

Instruction plain_dot(Builder& b, const Term& left, const Term& right, ElementType type) {
  const int batch = left.rank() - 2;
  Ints dims = left.dims();
  dims.back() = columns_of(right);
  return {Op::dot,
          b.array(type, dims),
          {left.id(), right.id()},
          {{Attr::lhs_batch, counting(batch)},
           {Attr::rhs_batch, counting(batch)},
           {Attr::lhs_contracting, {batch + 1}},
           {Attr::rhs_contracting, {batch}}}};
}

}  // namespace

Term Arranger::dot(const Term& left, const Term& right) const {
  // A smaller factor stays in cache when it is widened whole.
  constexpr int64_t kLeastBytesByPanels = int64_t{1} << 20;
  const ElementType type = left.type();
  if (is_integer(type)) return integer_dot(left, right);
  const Instruction plain = plain_dot(b, left, right, type);
  if (!is_float(type)) return {b, b.add(plain)};

  if (rows_of(left) == 1 || columns_of(right) == 1) {
    if (!machine.fuses || !is_widened(rows_of(left) == 1 ? right : left)) {
      return has_short_rows(left, right) ? dot_by_bands(left, right) : Term(b, b.add(plain));
    }
    const int rows = left.rank() - 2;
    const Term sums = rows_of(left) == 1 ? sum_of_products(right.transposed(), left.at(rows, 0))
                                         : sum_of_products(left, right.at(rows + 1, 0));
    return sums.reshape(plain.shape->dims);
  }
  if (!machine.isa) return dot_on_gpu(left, right);

  Term x = left, y = right;
  if (type == f32 && rows_of(right) % 2 == 0) {
    const std::optional<Term> narrow_left = narrowed(left, bf16);
    const std::optional<Term> narrow_right = narrowed(right, bf16);
    if (narrow_left && narrow_right) {
      x = *narrow_left;
      y = *narrow_right;
    }
  }
  if (machine.fuses && y.rank() == 2 && b.shape(y.id()).bytes() >= kLeastBytesByPanels &&
      is_widened(y) && columns_of(y) >= 8 * panel_columns(INT32_MAX, type)) {
    return dot_by_panels(x, y);
  }
  return x.type() == bf16 ? dot_of_words(x, y) : library_dot(x, y, type);
}

/// Tensor cores take factors of 16 bits as they lie in memory, and sum in f32.
Term Arranger::dot_on_gpu(const Term& left, const Term& right) const {
  for (const auto& [type, terms] :
       {std::pair(bf16, proto::Factors::BF16), std::pair(f16, proto::Factors::F16)}) {
    const std::optional<Term> x = narrowed(left, type), y = narrowed(right, type);
    if (left.type() != f32 || !x || !y) continue;
    Instruction call = plain_dot(b, *x, *y, f32);
    call.attributes.set(Attr::terms, {terms});
    return {b, b.add(std::move(call))};
  }
  return {b, b.add(plain_dot(b, left, right, left.type()))};
}

/// Whether a vector meets a large matrix whose rows are too short for threads to share by columns.
bool Arranger::has_short_rows(const Term& left, const Term& right) const {
  constexpr int64_t kLeastBytes = 512 << 10, kLongestRow = 32 << 10;
  const int64_t bytes = b.shape(right.id()).bytes();
  return machine.isa && left.rank() == 2 && rows_of(left) == 1 && bytes >= kLeastBytes &&
         bytes / rows_of(right) <= kLongestRow && rows_of(right) % (8 * kBandsOfTerms) == 0 &&
         columns_of(right) > 1 && plan::as_strided(b.computation(), right.id()).strides[1] == 1;
}

/// Each band of the matrix's rows is one stretch of memory, and one thread's work.
Term Arranger::dot_by_bands(const Term& left, const Term& right) const {
  const int64_t each = rows_of(right) / kBandsOfTerms;
  const Term sums(b, b.add(plain_dot(b, left.reshape(Ints{kBandsOfTerms, 1, each}),
                                     right.reshape(Ints{kBandsOfTerms, each, columns_of(right)}),
                                     left.type())));
  return sums.reduce(Op::add, -0.0, 0);
}

/// A matrix times a vector is bound by memory. As a sum of products it is one nest, which widens
/// each element of the matrix in a register. A large matrix is summed as four bands of rows at
/// once, since the processor prefetches four streams much faster than one.
Term Arranger::sum_of_products(const Term& matrix, const Term& vector) const {
  constexpr int kBands = 4;
  constexpr int64_t kFewestInBands = int64_t{64} << 10;
  const int rows = matrix.rank() - 2, last = rows + 1;
  if (!machine.isa || rows_of(matrix) % kBands != 0 ||
      rows_of(matrix) * columns_of(matrix) < kFewestInBands || !is_read_along_rows(matrix)) {
    return (matrix * vector.repeat(rows, rows_of(matrix))).reduce(Op::add, 0, last);
  }
  const int64_t each = rows_of(matrix) / kBands;
  Instruction sum{Op::reduce,
                  nullptr,
                  {},
                  {{Attr::dimensions, {last}}},
                  {b.combiner(Op::add, matrix.type(), kBands)}};
  for (int64_t first = 0; first < rows_of(matrix); first += each) {
    const Term band = computed_apart(matrix.slice(rows, first, first + each));
    sum.operands.push_back((band * vector.repeat(rows, each)).id());
  }
  sum.operands.resize(2 * sum.operands.size(), b.splat(matrix.type(), {}, 0));
  const Ints dims = joined({picked(matrix.dims(), counting(rows)), {each}});
  sum.shape = b.module().shapes.tuple(std::vector(kBands, b.array(matrix.type(), dims)));
  const Id all = b.add(std::move(sum));
  std::vector<Term> bands;
  for (int band = 0; band < kBands; ++band) bands.emplace_back(b, b.element(all, band));
  return Term::concatenate(bands, rows);
}

/// Integers wrap, so sums in 32 bits serve every type that is no wider.
Term Arranger::integer_dot(const Term& left, const Term& right) const {
  const Instruction plain = plain_dot(b, left, right, left.type());
  if (!machine.isa || info(left.type()).bits > 32 || !passes::has_reuse(b, plain)) {
    const std::optional<Id> in_floats = passes::expand_integer_dot(b, plain);
    return {b, in_floats ? *in_floats : b.add(plain)};
  }
  const Term x = left.to(s32), y = right.to(s32);
  const std::optional<Term> weights = rows_of(y) % 4 == 0 ? narrowed(y, s8) : std::nullopt;
  if (const std::optional<Term> bytes = narrowed(x, u8); bytes && weights) {
    return dot_of_words(*bytes, *weights).to(left.type());
  }
  if (const std::optional<Term> bytes = narrowed(x, s8); bytes && weights) {
    // The instruction takes its left factor unsigned. So 128 is added to that, and what this adds
    // to each sum is taken off again.
    const int rows = x.rank() - 2;
    const Term excess = (y.reduce(Op::add, 0, rows) * 128).repeat(rows, rows_of(x));
    return (dot_of_words(bytes->code() ^ 128, *weights) - excess).to(left.type());
  }
  return library_dot(x, y, s32, {{Attr::terms, {proto::Factors::PLAIN}}}).to(left.type());
}

Term Arranger::left_in_words(const Term& left) const {
  return lies_in_words(left, left.rank() - 1) ? left : in_words(left.transposed()).transposed();
}

Term Arranger::dot_of_words(const Term& left, const Term& right) const {
  const int rows = left.rank() - 2;
  const bool is_bf16 = left.type() == bf16;
  return library_dot(
      left_in_words(left), lies_in_words(right, rows) && !is_steady() ? right : in_words(right),
      is_bf16 ? f32 : s32,
      {{Attr::terms, {is_bf16 ? proto::Factors::BF16_PAIRS : proto::Factors::BYTE_QUADS}}});
}

/// Makes a batch of products, one for each panel of the right factor. A pipeline then widens a
/// panel and multiplies by it before it goes on to the next, so the whole factor is never widened.
Term Arranger::dot_by_panels(const Term& left, const Term& right) const {
  const bool has_words = left.type() == bf16;
  const ElementType type = has_words ? f32 : left.type();
  const int64_t m = rows_of(left), n = columns_of(right);
  const int64_t width = panel_columns(INT32_MAX, type), panels = n / width;
  const Term x = has_words ? left_in_words(left) : left;
  const Term y = has_words ? in_words(right) : right;
  const auto multiply = [&](const Term& factor, const Term& columns, int64_t panel_width) -> Term {
    const Term own = computed_apart(columns);
    Instruction call = plain_dot(b, factor, own, type);
    if (has_words) call.attributes.set(Attr::terms, {proto::Factors::BF16_PAIRS});
    if (panel_width > 0) {
      call.operands[1] = in_panels(own, panel_width).id();
      call.attributes.set(Attr::panel_columns, {panel_width});
    }
    return {b, b.add(std::move(call))};
  };

  const Term each =
      multiply(x.repeat(0, panels), in_panels(y.slice(1, 0, panels * width), width), width);
  const Term whole = Term(b, b.transpose(each.id(), {1, 0, 2})).reshape(Ints{m, panels * width});
  if (n == panels * width) return whole;
  return Term::concatenate({whole, multiply(x, y.slice(1, panels * width, n), 0)}, 1);
}

Term Arranger::library_dot(const Term& left, const Term& right, ElementType type,
                           hlo::Attributes form) const {
  Instruction call = plain_dot(b, left, right, type);
  for (const auto& [attr, value] : form.entries()) call.attributes.set(attr, value);
  // To pack a broadcast would copy it.
  const int64_t width = panel_columns(columns_of(right), type);
  if (is_steady() && width > 0 &&
      !contains(
          IntSpan(plan::as_strided(b.computation(), right.id()).strides).first(right.rank() - 2),
          0)) {
    call.operands[1] = in_panels(right, width).id();
    call.attributes.set(Attr::panel_columns, {width});
  }
  return {b, b.add(std::move(call))};
}

}  // namespace hlod::products
