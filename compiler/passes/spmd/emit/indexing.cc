// Gather and scatter. Where the indexed array is cut, each device serves the indices that fall in
// its own tile.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

/// Makes operand `number` count from the start of the device's tile, and returns where all of an
/// index vector falls in that tile. `clamp(index, dim, type)` converts a component to `type`.
template <class Clamp>
Term offset_indices(LocalOp& op, size_t number, const std::vector<CutDimension>& cuts,
                    const Clamp& clamp) {
  const Term indices = op.operand(number);
  const int64_t vector_dim = op.attributes.number(Attr::index_vector_dim);
  const bool are_few = std::ranges::max(op.whole(0).dims) < INT32_MAX / 2;
  const ElementType type = are_few ? ElementType::s32 : ElementType::s64;
  std::vector<Term> components;
  Term is_own = op.device.scalar(ElementType::pred, 1);
  for (const int64_t dim : op.list(Attr::index_map)) {
    const int64_t i = std::ssize(components);
    Term index = clamp(vector_dim < indices.rank() ? indices.slice(vector_dim, i, i + 1) : indices,
                       dim, type);
    if (const auto cut = std::ranges::find(cuts, dim, &CutDimension::dim); cut != cuts.end()) {
      const int64_t tile = op.operand(0).dims()[dim];
      index = index - op.device.by_position(cut->group.along, tile, 0, type);
      is_own = is_own & (index >= 0) & (index < tile);
    }
    components.push_back(index);
  }
  op.operands[number] = Term::concatenate(components, vector_dim).id();
  return is_own.reshape(picked(indices.dims(), other_dims(indices.rank(), Ints{vector_dim})));
}

}  // namespace

void emit_gather(LocalOp& op) {
  const Ints sizes = op.list(Attr::slice_sizes);
  for (const CutDimension& cut : op.cut_dimensions(0, Factor::Role::parallel)) {
    op.set(Attr::slice_sizes, cut.dim, std::min(sizes[cut.dim], op.operand(0).dims()[cut.dim]));
  }
  const std::vector<CutDimension> cuts = op.cut_dimensions(0, Factor::Role::folded);
  if (cuts.empty()) return op.apply();

  const Term is_own =
      offset_indices(op, 1, cuts, [&](const Term& index, int64_t dim, ElementType type) {
        return clamped(index, 0, op.whole(0).dims[dim] - sizes[dim], type);
      });
  op.apply();
  Tile& result = op.results[0];
  const Term found = op.device.term(result.id);
  const Id mask = op.device.b.broadcast(is_own.id(), found.dims(),
                                        other_dims(found.rank(), op.list(Attr::window_dims)));
  op.give(where(op.device.term(mask), found, op.device.scalar(found.type(), 0)));
  result.has_one_holder = result.placement.unreduced == united(op.folded_axes(), {});
}

/// A scatter drops the updates that fall outside its array, so those of other tiles need no mask.
void emit_scatter(LocalOp& op) {
  if (const auto cuts = op.cut_dimensions(0, Factor::Role::shifted); !cuts.empty()) {
    offset_indices(op, op.operands.size() / 2, cuts,
                   [&](const Term& index, int64_t dim, ElementType type) {
                     return clamped(index, -1, op.whole(0).dims[dim], type);
                   });
  }
  // Where the updates are cut, one device applies its own to the array, and the rest start afresh.
  if (const Axes folded = op.folded_axes(); !folded.empty()) {
    const ElementType type = op.whole(0).element;
    const Op fold = op.results[0].fold = fold_op(op.graph.module.computations[op.calls[0]]).value();
    const Term identity = op.device.scalar(type, identity_of(fold, type));
    op.operands[0] = op.device.on_first(folded, op.operand(0), identity).id();
    op.mask_padding(2, identity);
  }
  op.apply();
}

}  // namespace hlod::spmd
