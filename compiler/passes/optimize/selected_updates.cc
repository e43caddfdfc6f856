// `where(p, x.at[i].set(y), x)` copies the whole of x, and then passes over it again. So does each
// step of a batched loop, which keeps the old state of the members that have finished. This rule
// moves the choice into the update, which can then be made in place.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

/// The array must be this many times as large as what is written to it.
constexpr int64_t kLeastSaving = 4;

/// A select between an array and an update of it.
struct SelectedUpdate {
  Id condition, original, updated;
  bool if_true;  ///< The value of the condition that chooses the update.

  Term choose(const Term& holds, Term::Operand with_update, Term::Operand without) const {
    return if_true ? where(holds, with_update, without) : where(holds, without, with_update);
  }
};

/// Whether `updated` is `original` with a few small windows replaced.
bool differs_in_windows(const Builder& b, Id updated, Id original) {
  constexpr int kMostUpdates = 8;
  int64_t room = b.shape(original).elements() / kLeastSaving;
  for (int i = 0; i < kMostUpdates && b[updated].op == Op::dynamic_update_slice; ++i) {
    room -= b.shape(b[updated].operands[1]).elements();
    updated = b[updated].operands[0];
    if (room < 0 || updated == original) return room >= 0;
  }
  return false;
}

/// Where the condition fails, the last update writes what was there, and the earlier ones are then
/// undone. So each still follows the one before it, whose result it may read.
Id select_in_windows(Builder& b, const SelectedUpdate& select) {
  Id result = hlo::kNone;
  for (Id step = select.updated; step != select.original; step = b[step].operands[0]) {
    Ids operands = b[step].operands;
    const Ints& sizes = b.shape(operands[1]).dims;
    const auto window_of = [&](Id x) {
      if (b.shape(x).rank() == 0) return Term(b, x);
      Ids from(operands.begin() + 1, operands.end());
      from[0] = x;
      return Term(b, b.add({Op::dynamic_slice,
                            b.array(b.shape(x).element, sizes),
                            std::move(from),
                            {{Attr::slice_sizes, sizes}}}));
    };
    const Term holds = window_of(select.condition), before = window_of(operands[0]);
    const Term after = result == hlo::kNone ? Term(b, operands[1]) : window_of(result);
    if (result != hlo::kNone) operands[0] = result;
    operands[1] = select.choose(holds, after, before).id();
    result = b.add({Op::dynamic_update_slice, &b.shape(step), std::move(operands)});
  }
  return result;
}

/// A scatter skips the windows whose indices are out of bounds. So this serves a condition that is
/// the same throughout each member of the scatter's batch.
std::optional<Id> select_in_indices(Builder& b, const SelectedUpdate& select) {
  if (b[select.updated].op != Op::scatter) return std::nullopt;
  Instruction scatter = b[select.updated];
  const Term indices(b, scatter.operands[1]);
  if (scatter.operands[0] != select.original || !is_signed(indices.type()) ||
      b.shape(scatter.operands[2]).elements() > scatter.shape->elements() / kLeastSaving ||
      scatter.attributes.list(Attr::index_map).empty()) {
    return std::nullopt;
  }
  const Instruction spread = b[select.condition];
  Id holds = select.condition;
  if (spread.shape->rank() > 0) {
    if (spread.op != Op::broadcast) return std::nullopt;
    const Ints& batch = scatter.attributes.list(Attr::operand_batching_dims);
    const Ints& own = b.shape(spread.operands[0]).dims;
    Ints dims, in_indices;
    for (size_t d = 0; d < own.size(); ++d) {
      const int64_t dim = spread.attributes.list(Attr::dimensions)[d];
      if (own[d] == 1) continue;
      if (!contains(batch, dim)) return std::nullopt;
      dims.push_back(own[d]);
      in_indices.push_back(
          scatter.attributes.list(Attr::index_batching_dims)[position_in(batch, dim)]);
    }
    if (!std::ranges::is_sorted(in_indices)) return std::nullopt;
    holds = b.broadcast(b.reshape(spread.operands[0], dims), indices.dims(), in_indices);
  }
  scatter.operands[1] = select.choose({b, holds}, indices, -1).id();
  return b.add(std::move(scatter));
}

}  // namespace

std::optional<Id> select_of_update(Builder& b, const Instruction& in) {
  for (const bool if_true : {true, false}) {
    const SelectedUpdate select{in.operands[0], in.operands[if_true ? 2 : 1],
                                in.operands[if_true ? 1 : 2], if_true};
    if (differs_in_windows(b, select.updated, select.original)) return select_in_windows(b, select);
    if (const std::optional<Id> scatter = select_in_indices(b, select)) return scatter;
  }
  return std::nullopt;
}

/// `cond(p, lambda: updated, lambda: x)` is such a select too.
std::optional<Id> branch_to_update(Builder& b, const Instruction& in) {
  if (in.calls.size() != 2) return std::nullopt;
  Ids passed[2];
  int64_t first = 1;
  for (const int side : {0, 1}) {
    const hlo::Computation& branch = b.module().computations[in.calls[side]];
    for (const Id result : branch[branch.root].operands) {
      if (branch[result].op != Op::parameter) return std::nullopt;
      passed[side].push_back(in.operands[first + branch[result].attributes.number(Attr::index)]);
    }
    first += std::ssize(branch.parameters);
  }
  const auto updates = [&](Id updated, Id original) {
    return differs_in_windows(b, updated, original) ||
           (b[updated].op == Op::scatter && b[updated].operands[0] == original);
  };
  const auto is_unrelated = [&](Id x, Id y) { return !updates(x, y) && !updates(y, x); };
  if (std::ranges::equal(passed[0], passed[1], is_unrelated)) return std::nullopt;
  const Term takes_first = Term(b, in.operands[0]) == 0;
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) {
    return where(takes_first, Term(b, passed[0][i]), Term(b, passed[1][i])).id();
  });
}

}  // namespace hlod::passes
