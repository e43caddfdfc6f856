// Threads share a reduction by its results, and unless the reducer is one plain op, so do the lanes
// of a vector. An argmax of a long row would then take its elements one at a time. This rule
// reduces blocks of the row, and then their results. It keeps the order of the terms, so the
// reducer need not be commutative: of several NaNs, an argmax still finds the first. Sums of floats
// are cut by plan/fusion/split_sums.cc instead.

#include <bit>
#include <cmath>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

constexpr int64_t kEnoughResults = 32;
/// A plain op fills its vectors anyway, and so gains only where more threads would.
constexpr int64_t kFewestTerms = 1024, kFewestPlainTerms = 1 << 18;
constexpr int64_t kLongestBlock = 1024, kLongestInTurn = 32;

/// Whether each block may begin with the initial values. That holds for a result that the reducer
/// only picks from its two arguments, and for one that begins with its op's identity.
bool can_restart(Builder& b, const Instruction& reduce) {
  const size_t arrays = reduce.operands.size() / 2;
  for (size_t i = 0; i < arrays; ++i) {
    const hlo::Computation& reducer = b.module().computations[reduce.calls[0]];
    const Instruction& next = reducer[reducer[reducer.root].operands[i]];
    const Ids own = {reducer.parameters[i], reducer.parameters[arrays + i]};
    const ElementType type = b.shape(reduce.operands[i]).element;
    if (next.shape->element != type || next.operands.size() < 2 ||
        !std::ranges::is_permutation(std::span(next.operands).last(2), own)) {
      return false;
    }
    const auto begins_with = [&](double identity) {
      return info(type).arithmetic == type &&
             reduce.operands[arrays + i] == b.splat(type, {}, identity);
    };
    switch (next.op) {
      case Op::select:
      case Op::maximum:
      case Op::minimum:
      case Op::bit_and:
      case Op::bit_or: continue;
      case Op::add:
        if (is_integer(type) && begins_with(0)) continue;
        return false;
      case Op::multiply:
        if (begins_with(1)) continue;
        return false;
      default: return false;
    }
  }
  return true;
}

/// A length that divides the row saves reducing a last, shorter block.
int64_t block_length(int64_t terms, bool is_plain) {
  const auto root = static_cast<uint64_t>(std::sqrt(static_cast<double>(terms)));
  const int64_t wanted = is_plain
                             ? kFewestPlainTerms / 16
                             : std::min(static_cast<int64_t>(std::bit_floor(root)), kLongestBlock);
  for (int64_t length = wanted; length > wanted / 2; --length) {
    if (terms % length == 0) return length;
  }
  return wanted;
}

/// Repeats `reduce` along the last dimension of other arrays.
Ids reduce_rows(Builder& b, Instruction reduce, const Ids& arrays) {
  const Ints& dims = b.shape(arrays[0]).dims;
  std::vector<const Shape*> shapes;
  for (const Id array : arrays) {
    reduce.operands[shapes.size()] = array;
    shapes.push_back(b.array(b.shape(array).element, IntSpan(dims).first(dims.size() - 1)));
  }
  reduce.shape = shapes.size() == 1 ? shapes[0] : b.module().shapes.tuple(shapes);
  reduce.attributes.set(Attr::dimensions, {std::ssize(dims) - 1});
  const Id all = b.add(std::move(reduce));
  if (shapes.size() == 1) return {all};
  Ids results;
  for (int64_t i = 0; i < std::ssize(shapes); ++i) results.push_back(b.element(all, i));
  return results;
}

}  // namespace

std::optional<Id> reduce_in_blocks(Builder& b, const Instruction& in) {
  const Shape& input = b.shape(in.operands[0]);
  Ints reduced = in.attributes.list(Attr::dimensions);
  std::ranges::sort(reduced);
  const Ints kept = other_dims(input.rank(), reduced);
  const int64_t results = product(picked(input.dims, kept));
  const int64_t terms = product(picked(input.dims, reduced));
  if (results >= kEnoughResults || terms < kFewestTerms) return std::nullopt;
  const hlo::Computation& reducer = b.module().computations[in.calls[0]];
  const bool is_plain = plan::as_fold_op(reducer).has_value();
  // Lanes already run along a last dimension that is kept.
  if (is_plain &&
      (terms < kFewestPlainTerms || reduced != counting(std::ssize(reduced), std::ssize(kept)))) {
    return std::nullopt;
  }
  // XLA regroups any reducer of one array along a long dimension, so no program can count on its
  // being applied in turn. One plain op is applied to its initial value just once, whatever that
  // is.
  const bool is_free = in.operands.size() == 2 && !plan::as_plain_op(reducer) &&
                       in.shape->element == input.element &&
                       std::ranges::max(picked(input.dims, reduced)) > kLongestInTurn;
  if (plan::first_non_scalar(reducer) || !(is_free || can_restart(b, in))) return std::nullopt;

  const int64_t length = block_length(terms, is_plain), whole = terms / length * length;
  Ids blocks, rests;
  for (const Id operand : std::span(in.operands).first(in.operands.size() / 2)) {
    const Term rows =
        Term(b, b.transpose(operand, joined({kept, reduced}))).reshape(Ints{results, terms});
    blocks.push_back(rows.slice(1, 0, whole).reshape(Ints{results, whole / length, length}).id());
    if (whole < terms) rests.push_back(rows.slice(1, whole, terms).id());
  }
  Ids totals = reduce_rows(b, in, reduce_rows(b, in, blocks));
  if (!rests.empty()) {
    for (const Id rest : reduce_rows(b, in, rests)) totals.push_back(rest);
    totals = apply_to_arrays(b, in.calls[0], totals);
  }
  return for_each_result(b, *in.shape, [&](size_t i, const Shape& shape) {
    return b.convert(b.reshape(totals[i], shape.dims), shape.element);
  });
}

}  // namespace hlod::passes
