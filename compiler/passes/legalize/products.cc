// Brings each dot and convolution into a canonical form, with one element type and one order of
// dimensions. The transposes that this adds are usually free, because the matrix multiply takes
// strides.

#include <cmath>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

/// Any dot, seen as [batch..., m, k] by [batch..., k, n].
struct Matrices {
  Matrices(const Builder& b, const Instruction& dot) : type(working_type(b, dot)) {
    const Shape& lhs = b.shape(dot.operands[0]);
    const Shape& rhs = b.shape(dot.operands[1]);
    const Ints& lhs_batch = dot.attributes.list(Attr::lhs_batch);
    const Ints& rhs_batch = dot.attributes.list(Attr::rhs_batch);
    const Ints& lhs_summed = dot.attributes.list(Attr::lhs_contracting);
    const Ints& rhs_summed = dot.attributes.list(Attr::rhs_contracting);
    const Ints lhs_free = other_dims(lhs.rank(), joined({lhs_batch, lhs_summed}));
    const Ints rhs_free = other_dims(rhs.rank(), joined({rhs_batch, rhs_summed}));
    batch = picked(lhs.dims, lhs_batch);
    m = product(picked(lhs.dims, lhs_free));
    n = product(picked(rhs.dims, rhs_free));
    k = product(picked(lhs.dims, lhs_summed));
    lhs_order = joined({lhs_batch, lhs_free, lhs_summed});
    rhs_order = joined({rhs_batch, rhs_summed, rhs_free});
  }

  Id arrange(Builder& b, Id x, const Ints& order, const Ints& matrix) const {
    return b.reshape(b.transpose(b.convert(x, type), order), joined({batch, matrix}));
  }

  ElementType type;
  Ints batch, lhs_order, rhs_order;
  int64_t m, n, k;
};

/// Repeats the canonical dot `plain` on other operands.
Term product_like(Builder& b, const Instruction& plain, const Term& lhs, const Term& rhs) {
  return {b, b.add({Op::dot,
                    b.array(lhs.type(), plain.shape->dims),
                    {lhs.id(), rhs.id()},
                    plain.attributes})};
}

/// The largest magnitude that an integer array can hold, seen through views and widenings.
double largest_magnitude(const Builder& b, Id x) {
  for (;; x = b[x].operands[0]) {
    const ElementType type = b.shape(x).element;
    if (b[x].op == Op::reshape || b[x].op == Op::transpose) continue;
    if (b[x].op == Op::convert) {
      const ElementType from = b.shape(b[x].operands[0]).element;
      const bool widens = is_integer(from) && info(from).bits < info(type).bits;
      if (widens && (is_signed(type) || !is_signed(from))) continue;
    }
    return std::ldexp(1, info(type).bits - (is_signed(type) ? 1 : 0));
  }
}

}  // namespace

bool has_reuse(const Builder& b, const Instruction& dot) {
  constexpr int64_t kShortestSide = 8;
  const IntSpan sides = IntSpan(dot.shape->dims).last(2);
  return std::min({sides[0], sides[1], b.shape(dot.operands[0]).dims.back()}) >= kShortestSide;
}

ElementType working_type(const Builder& b, const Instruction& in) {
  ElementType type = info(in.shape->element).arithmetic;
  for (const Id operand : in.operands) {
    const ElementType wider = info(b.shape(operand).element).arithmetic;
    if (!is_integer(wider) && (is_integer(type) || info(wider).bits > info(type).bits) &&
        wider != ElementType::pred) {
      type = wider;
    }
  }
  return type;
}

/// The canonical dot is [batch..., m, k] by [batch..., k, n], where k > 1, and m > 1 or n > 1.
std::optional<Id> expand_dot(Builder& b, const Instruction& dot) {
  const Matrices matrices(b, dot);
  const auto& [type, batch, lhs_order, rhs_order, m, n, k] = matrices;
  const auto arrange = [&](Id x, const Ints& order, const Ints& matrix) {
    return matrices.arrange(b, x, order, matrix);
  };
  const Ints dims = joined({batch, {m, n}});
  const int64_t rows = std::ssize(batch);
  const Ints leading = counting(rows);

  Id result = hlo::kNone;
  if (k == 1) {
    result = b.elementwise(Op::multiply, {b.broadcast(arrange(dot.operands[0], lhs_order, {m}),
                                                      dims, joined({leading, {rows}})),
                                          b.broadcast(arrange(dot.operands[1], rhs_order, {n}),
                                                      dims, joined({leading, {rows + 1}}))});
  } else if (m == 1 && n == 1) {
    // A product of two vectors reuses no element, so a matrix multiply would gain nothing.
    result = b.sum(b.elementwise(Op::multiply, {arrange(dot.operands[0], lhs_order, {k}),
                                                arrange(dot.operands[1], rhs_order, {k})}),
                   {rows});
  } else {
    const Instruction plain{
        Op::dot,
        b.array(type, dims),
        {arrange(dot.operands[0], lhs_order, {m, k}), arrange(dot.operands[1], rhs_order, {k, n})},
        {{Attr::lhs_batch, leading},
         {Attr::rhs_batch, leading},
         {Attr::lhs_contracting, {rows + 1}},
         {Attr::rhs_contracting, {rows}}}};
    if (plain.operands == dot.operands && plain.shape == dot.shape &&
        plain.attributes == dot.attributes) {
      return std::nullopt;
    }
    result = b.add(plain);
  }
  return b.convert(b.reshape(result, dot.shape->dims), dot.shape->element);
}

/// The matrix multiply takes only real numbers, so a canonical complex dot becomes four real ones.
std::optional<Id> expand_complex_dot(Builder& b, const Instruction& dot) {
  if (!is_complex(dot.shape->element) || !has_reuse(b, dot)) return std::nullopt;
  const Shape* real = b.array(component_type(dot.shape->element), dot.shape->dims);
  const auto part = [&](Op op, Id x) {
    return Term(b, b.add({op, b.array(real->element, b.shape(x).dims), {x}}));
  };
  const auto times = [&](Op left, Op right) {
    const Term lhs = part(left, dot.operands[0]);
    return product_like(b, dot, lhs, part(right, dot.operands[1]));
  };
  const Term rr = times(Op::real, Op::real), ii = times(Op::imag, Op::imag);
  const Term ri = times(Op::real, Op::imag), ir = times(Op::imag, Op::real);
  return b.add({Op::complex, dot.shape, {(rr - ii).id(), (ri + ir).id()}});
}

/// A canonical dot of narrow integers is done in floats, which is exact while every sum fits in the
/// mantissa.
std::optional<Id> expand_integer_dot(Builder& b, const Instruction& dot) {
  constexpr double kExactInF32 = 0x1p24, kExactInF64 = 0x1p53, kMostPieces = 16;
  const ElementType type = dot.shape->element;
  if (!is_integer(type) || !has_reuse(b, dot)) return std::nullopt;
  const Term lhs(b, dot.operands[0]), rhs(b, dot.operands[1]);
  const int64_t k = lhs.dims().back();
  const double term = largest_magnitude(b, lhs.id()) * largest_magnitude(b, rhs.id());
  const double sum = term * static_cast<double>(k);
  if (sum > kExactInF64) return std::nullopt;
  if (sum > kMostPieces * kExactInF32 || term > 0x1p16) {
    const Term wide = lhs.to(ElementType::f64);
    return product_like(b, dot, wide, rhs.to(ElementType::f64)).to(ElementType::s64).to(type).id();
  }
  const Term left = lhs.to(ElementType::f32), right = rhs.to(ElementType::f32);
  const auto length = static_cast<int64_t>(kExactInF32 / term);
  std::optional<Term> total;
  for (int64_t first = 0; first < k; first += length) {
    const int64_t last = std::min(first + length, k);
    const Term columns = left.slice(left.rank() - 1, first, last);
    const Term piece = product_like(b, dot, columns, right.slice(right.rank() - 2, first, last))
                           .to(ElementType::s32);
    total = total ? *total + piece : piece;
  }
  return total.value().to(type).id();
}

/// For tiny matrices, calling the matrix multiply costs more than the arithmetic, so this makes the
/// dot a multiply and a reduce. It pays only if those are fused, so it is a rule of the simplify
/// pass.
std::optional<Id> spell_out_small_dot(Builder& b, const Instruction& dot) {
  constexpr int64_t kLongestSide = 8;
  const Matrices matrices(b, dot);
  const auto& [type, batch, lhs_order, rhs_order, m, n, k] = matrices;
  if (!is_float(type) || std::max({m, n, k}) > kLongestSide || k < 2 || m * n < 2) {
    return std::nullopt;
  }
  const int64_t rows = std::ssize(batch);
  const Ints dims = joined({batch, {m, k, n}});
  const Id lhs = b.broadcast(matrices.arrange(b, dot.operands[0], lhs_order, {m, k}), dims,
                             counting(rows + 2));
  const Id rhs = b.broadcast(matrices.arrange(b, dot.operands[1], rhs_order, {k, n}), dims,
                             joined({counting(rows), {rows + 1, rows + 2}}));
  const Id sums = b.sum(b.elementwise(Op::multiply, {lhs, rhs}), {rows + 1});
  return b.convert(b.reshape(sums, dot.shape->dims), dot.shape->element);
}

/// The canonical convolution has its features last, no reversal and no batch groups. The
/// convolution kernel takes only f32 and f64, so in other types it has no padding or base dilation
/// either.
std::optional<Id> expand_convolution(Builder& b, const Instruction& convolution) {
  const hlo::Attributes& old = convolution.attributes;
  const ElementType type = working_type(b, convolution);
  const int rank = convolution.shape->rank();
  Id input = b.transpose(b.convert(convolution.operands[0], type), old.list(Attr::input_dims));
  Id kernel = b.transpose(b.convert(convolution.operands[1], type), old.list(Attr::kernel_dims));

  hlo::Attributes plain = old;
  for (const Attr layout : {Attr::input_dims, Attr::kernel_dims, Attr::output_dims}) {
    plain.set(layout, counting(rank));
  }
  Ints reversed = counting(rank - 2);
  std::erase_if(reversed, [&](int64_t d) { return old.list(Attr::window_reversal)[d] == 0; });
  if (!reversed.empty()) {
    kernel = b.add({Op::reverse, &b.shape(kernel), {kernel}, {{Attr::dimensions, reversed}}});
    plain.set(Attr::window_reversal, Ints(rank - 2, 0));
  }
  if (const int64_t groups = old.number(Attr::batch_groups); groups > 1) {
    Ints dims = b.shape(input).dims;
    dims.front() /= groups;
    input = b.reshape(input, joined({{groups}, dims}));
    dims.back() *= groups;
    input = b.reshape(b.transpose(input, joined({counting(rank - 1, 1), {0, rank}})), dims);
    plain.set(Attr::batch_groups, {1});
    plain.set(Attr::feature_groups, {groups});
  }
  if (!is_float(type) && pads_or_dilates(plain)) {
    input = pad_for_window(b, input, b.splat(type, {}, 0), plain, 1);
    drop_padding(plain);
  }

  const Ints& output_order = old.list(Attr::output_dims);
  const Shape* shape = b.array(type, picked(convolution.shape->dims, output_order));
  if (Ids{input, kernel} == convolution.operands && plain == old && shape == convolution.shape) {
    return std::nullopt;
  }
  const Id result = b.add({Op::convolution, shape, {input, kernel}, std::move(plain)});
  return b.convert(sinking_transpose(b, result, inverse(output_order)), convolution.shape->element);
}

}  // namespace hlod::passes
