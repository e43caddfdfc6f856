// Arrays that have a row for each query are transposed to [B, H, G, L, ...] here, which is the
// order that a dot gives.

#include "compiler/attention/spell_out.h"

#include <cfloat>
#include <cmath>

#include "compiler/ir/attention.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/passes/term.h"
#include "compiler/plan/fusion/indexer.h"

namespace hlod::passes {
namespace {

using hlo::Attention;
using Terms = std::vector<Term>;

/// A block may have this many scores in all its heads, or else this many queries in each.
constexpr int64_t kBlockScores = int64_t{1} << 24, kBlockQueries = 256;

/// The formulas for some consecutive queries, of which `first` is the position of the first.
class AttentionFormulas {
 public:
  AttentionFormulas(Builder& b, const Attention& call, Ids operands, Term first)
      : b_(b),
        call_(call),
        operands_(std::move(operands)),
        type_(b.shape(operands_[scale]).element),
        first_(first) {}

  Terms results() const { return call_.is_backward ? backward() : forward(); }

 private:
  using enum Attention::Operand;

  Terms forward() const {
    const Term x = scores();
    const Term peak = x.reduce(Op::maximum, type_ == ElementType::f32 ? -FLT_MAX : -DBL_MAX, 4);
    const Term powers = (x - across(peak, x)).apply(Op::exponential);
    const Term total = powers.reduce(Op::add, 0, 4);
    const Term sums = with_keys(rounded_like(value, powers), value, 1);
    const Term divisor = call_.zeroes_empty_rows ? where(total == 0, 1, total) : total;
    return {by_position(sums * across(1 / divisor, sums)), by_position(peak), by_position(total)};
  }

  Terms backward() const {
    const Term x = scores();
    const Term weights = (x - across(operand(log_total), x)).apply(Op::exponential);
    const Term slopes = with_keys(operand(gradient), value, 3) - across(operand(along), x);
    const Term for_scores = rounded_like(query, where(operand(mask), weights * slopes, 0));
    return {by_position(with_keys(for_scores, key, 1) * operand(scale)),
            over_queries(for_scores, query) * operand(scale),
            over_queries(rounded_like(value, weights), gradient)};
  }

  Term scores() const {
    const Term biased = with_keys(operand(query), key, 3) * operand(scale) + operand(bias);
    const Term masked = where(operand(mask), biased, operand(fill));
    if (!call_.is_causal) return masked;
    const Ints dims = masked.dims();
    const auto places = [&](int64_t dim) { return Term::iota(b_, first_.type(), dims, dim); };
    return where(places(4) <= places(3) + first_, masked, -HUGE_VAL);
  }

  Term operand(Attention::Operand number) const {
    Id x = operands_[number];
    if (Attention::is_by_query(number)) x = permuted(x, {0, 2, 3, 1});
    return {b_, number == mask ? x : b_.convert(x, type_)};
  }

  Id permuted(Id x, const Ints& first_four) const {
    return b_.transpose(x, joined({first_four, counting(b_.shape(x).rank() - 4, 4)}));
  }
  Term by_position(const Term& x) const { return {b_, permuted(x.id(), {0, 3, 1, 2})}; }
  static Term across(const Term& each_row, const Term& like) {
    return each_row.repeat(4, like.dims()[4]);
  }

  /// A GPU multiplies faster if both factors are narrow.
  Term rounded_like(Attention::Operand number, const Term& x) const {
    const ElementType narrow = b_.shape(operands_[number]).element;
    return info(narrow).bits == 16 ? x.to(narrow).to(type_) : x;
  }

  /// Multiplies rows by the keys or the values, and sums over dimension `dim` of those.
  Term with_keys(const Term& rows, Attention::Operand number, int64_t dim) const {
    const Term shared = operand(number);
    Ints dims = rows.dims();
    dims[4] = shared.dims()[dim == 1 ? 3 : 1];
    return dot(rows, shared, dims, {4}, {dim}, {0, 2});
  }

  Term over_queries(const Term& by_key, Attention::Operand number) const {
    const Term rows = operand(number);
    const Ints dims = joined({picked(by_key.dims(), Ints{0, 1, 4}), {rows.dims()[4]}});
    return {b_, permuted(dot(by_key, rows, dims, {2, 3}, {2, 3}, {0, 1}).id(), {0, 2, 1, 3})};
  }

  Term dot(const Term& x, const Term& y, const Ints& dims, const Ints& x_summed,
           const Ints& y_summed, const Ints& y_heads) const {
    return {b_, b_.add({Op::dot,
                        b_.array(type_, dims),
                        {x.id(), y.id()},
                        {{Attr::lhs_batch, {0, 1}},
                         {Attr::rhs_batch, y_heads},
                         {Attr::lhs_contracting, x_summed},
                         {Attr::rhs_contracting, y_summed}}})};
  }

  Builder& b_;
  Attention call_;
  Ids operands_;
  ElementType type_;
  Term first_;
};

/// Keeps one element of each dimension along which `x` is a broadcast.
Id without_repeats(Builder& b, Id x) {
  if (b.shape(x).elements() == 0) return x;
  const Ints strides = plan::as_strided(b.computation(), x).strides;
  Ints limits = b.shape(x).dims;
  for (size_t d = 0; d < limits.size(); ++d) limits[d] = strides[d] == 0 ? 1 : limits[d];
  return b.slice(x, Ints(limits.size()), limits);
}

/// Takes the queries a block at a time. The state of its loop is the position of the next query,
/// the three results so far, and the operands.
class QueryBlocks {
 public:
  QueryBlocks(Builder& b, const Instruction& call) : b_(b), call_(call) {}

  Id run(int64_t queries, int64_t each) const {
    Ids state = {b_.splat(ElementType::s32, {}, 0)};
    for (const Shape* result : call_.shape->members) {
      state.push_back(b_.splat(result->element, result->dims, 0));
    }
    for (const Id x : call_.operands) state.push_back(without_repeats(b_, x));

    Builder condition(b_.module(), {}), body(b_.module(), {});
    std::vector<const Shape*> shapes;
    Ids tested, carried;
    for (const Id x : state) {
      shapes.push_back(&b_.shape(x));
      tested.push_back(condition.parameter(shapes.back()));
      carried.push_back(body.parameter(shapes.back()));
    }
    const Term goes_on = Term(condition, tested[0]) < queries / each * each;
    const Id loop = b_.add({Op::while_loop,
                            b_.module().shapes.tuple(shapes),
                            state,
                            {},
                            {condition.finish(condition.tuple({goes_on.id()})),
                             body.finish(body.tuple(advanced(body, carried, each)))}});
    for (int i = 0; i < kFirstOperand; ++i) state[i] = b_.element(loop, i);
    if (queries % each != 0) state = advanced(b_, state, queries % each);
    return b_.tuple({state.begin() + 1, state.begin() + kFirstOperand});
  }

 private:
  static constexpr int kFirstOperand = 4;

  /// Returns the state after `count` more queries.
  Ids advanced(Builder& b, Ids state, int64_t count) const {
    const Term first(b, state[0]);
    const auto at_first = [&](Ids arrays) {
      const int rank = b.shape(arrays[0]).rank();
      for (int d = 0; d < rank; ++d) arrays.push_back(d == 1 ? first.id() : first.filled(0).id());
      return arrays;
    };
    Ids operands(state.begin() + kFirstOperand, state.end());
    for (size_t i = 0; i < operands.size(); ++i) {
      Id& x = operands[i];
      Ints dims = b_.shape(call_.operands[i]).dims, held = b.shape(x).dims;
      if (Attention::is_by_query(i)) {
        dims[1] = count;
        held[1] = std::min(held[1], count);
        x = b.add({Op::dynamic_slice,
                   b.array(b.shape(x).element, held),
                   at_first({x}),
                   {{Attr::slice_sizes, held}}});
      }
      Ints kept = counting(std::ssize(dims));
      std::erase_if(kept, [&](int64_t d) { return held[d] != dims[d]; });
      x = b.broadcast(b.reshape(x, picked(dims, kept)), dims, kept);
    }
    const Attention call(call_);
    for (int i = 1; const Term& part : AttentionFormulas(b, call, operands, first).results()) {
      const Id whole = state[i];
      state[i] =
          call.is_backward && i > 1
              ? (Term(b, whole) + part).id()
              : b.add({Op::dynamic_update_slice, &b.shape(whole), at_first({whole, part.id()})});
      ++i;
    }
    state[0] = (first + count).id();
    return state;
  }

  Builder& b_;
  const Instruction& call_;
};

}  // namespace

Id spell_out_attention(Builder& b, const Instruction& call) {
  const Shape& scores = b.shape(call.operands[Attention::bias]);
  const int64_t queries = scores.dims[1];
  if (scores.elements() > kBlockScores && queries > kBlockQueries && queries <= INT32_MAX) {
    const int64_t most = std::max(kBlockScores / (scores.elements() / queries), kBlockQueries);
    return QueryBlocks(b, call).run(queries, most);
  }
  const Term first(b, b.splat(ElementType::s32, {}, 0));
  Ids results;
  for (const Term& x : AttentionFormulas(b, Attention(call), call.operands, first).results()) {
    results.push_back(x.id());
  }
  return b.tuple(std::move(results));
}

}  // namespace hlod::passes
