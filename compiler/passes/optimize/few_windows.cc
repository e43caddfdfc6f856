// Rewrites a scatter of one or two windows as dynamic slices and updates. JAX writes
// `x.at[i].set(y)` in a loop as a scatter of one window, and a swap of rows as one of two. A
// scatter is a library call, but slices and updates fuse with their indices, and let the loop
// around them be compiled whole.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::passes {
namespace {

constexpr int64_t kMostWindows = 2;
/// The rewrite reads and writes each window once more than a scatter does, so it must be small.
constexpr int64_t kLargestWindow = 4096;

Id update_one_window(Builder& b, Id target, const Term& update, const Term& index_vector,
                     const Ints& index_map, hlo::ComputationId combine) {
  const Shape& whole = b.shape(target);
  const Ints& window = update.dims();
  Ids operands(1 + window.size(), b.splat(ElementType::s64, {}, 0));
  Term fits(b, b.splat(ElementType::pred, {}, 1));
  for (int64_t i = 0; i < std::ssize(index_map); ++i) {
    const int64_t dim = index_map[i];
    const Term start = index_vector.at(0, i).to(ElementType::s64);
    fits = fits & (start.to(ElementType::u64) < whole.dims[dim] - window[dim] + 1);
    operands[1 + dim] = start.id();
  }
  operands[0] = target;
  const Term old(b, b.add({Op::dynamic_slice,
                           b.array(whole.element, window),
                           operands,
                           {{Attr::slice_sizes, window}}}));
  const Term combined(b, apply_to_arrays(b, combine, {old.id(), update.id()}).front());
  operands.insert(operands.begin() + 1, where(fits, combined, old).id());
  return b.add({Op::dynamic_update_slice, &whole, std::move(operands)});
}

}  // namespace

std::optional<Id> scatter_of_few_windows(Builder& b, const Instruction& scatter) {
  const auto list = [&](Attr attr) -> const Ints& { return scatter.attributes.list(attr); };
  if (scatter.operands.size() != 3 || !list(Attr::operand_batching_dims).empty())
    return std::nullopt;
  const Shape& indices = b.shape(scatter.operands[1]);
  const Shape& updates = b.shape(scatter.operands[2]);
  const Ints position_dims = other_dims(updates.rank(), list(Attr::window_dims));
  const int64_t windows = product(picked(updates.dims, position_dims));
  const hlo::Computation& combine = b.module().computations[scatter.calls[0]];
  const auto is_other_type = [&](Id id) { return combine[id].shape->element != updates.element; };
  if (windows > kMostWindows || updates.elements() > kLargestWindow || indices.elements() == 0 ||
      scatter.shape->element != updates.element ||
      std::ranges::any_of(combine.parameters, is_other_type) || plan::first_non_scalar(combine)) {
    return std::nullopt;
  }

  Ints window = picked(updates.dims, list(Attr::window_dims));
  for (const int64_t dim : list(Attr::collapsed_dims)) window.insert(window.begin() + dim, 1);
  const Id by_position =
      b.transpose(scatter.operands[2], joined({position_dims, list(Attr::window_dims)}));
  const Term pieces = Term(b, by_position).reshape(joined({{windows}, window}));
  const int64_t vector_dim = scatter.attributes.number(Attr::index_vector_dim);
  Ints vector_last = other_dims(indices.rank(), Ints{vector_dim});
  if (vector_dim < indices.rank()) vector_last.push_back(vector_dim);
  const Term vectors = Term(b, b.transpose(scatter.operands[1], vector_last))
                           .reshape(Ints{windows, std::ssize(list(Attr::index_map))});

  Id target = scatter.operands[0];
  for (int64_t i = 0; i < windows; ++i) {
    const Term piece = pieces.at(0, i);
    target = update_one_window(b, target, piece, vectors.at(0, i), list(Attr::index_map),
                               scatter.calls[0]);
  }
  return target;
}

}  // namespace hlod::passes
