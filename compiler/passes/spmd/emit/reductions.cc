// The ops that combine the elements along a cut dimension. Each device first combines its own.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::spmd {
namespace {

/// The totals stay partial, so that their user decides between an all-reduce and a reduce-scatter.
/// Narrow floats are rounded only once those have been combined.
void reduce_by_fold(LocalOp& op, Op fold) {
  const ElementType given = op.results[0].whole->element;
  const bool rounds = is_float(given) && (fold == Op::add || fold == Op::multiply);
  const ElementType type = rounds ? info(given).arithmetic : given;
  for (Id& operand : op.operands) operand = op.device.term(operand).to(given).to(type).id();
  const Term identity = op.device.scalar(type, identity_of(fold, type));
  op.mask_padding(0, identity);
  // The initial value must count once, unless a repeat of it changes nothing.
  const bool is_idempotent = fold != Op::add && fold != Op::multiply && fold != Op::bit_xor;
  if (!is_idempotent && !(fold == Op::add && op.operands[1] == op.device.scalar(type, 0).id())) {
    op.operands[1] = op.device.on_first(op.folded_axes(), op.operand(1), identity).id();
  }
  op.calls = {op.device.reducer(fold, type)};
  op.apply(type);
  op.results[0].fold = fold;
}

/// Any other reducer runs again on all the devices' totals. HLO lets it see the initial values any
/// number of times.
void reduce_twice(LocalOp& op) {
  const size_t count = op.results.size();
  for (size_t i = 0; i < count; ++i) {
    for (const size_t number : {i, count + i}) {
      op.operands[number] = op.operand(number).to(op.results[i].whole->element).id();
    }
    op.mask_padding(i, op.operand(count + i));
  }
  op.apply();
  const Group group = Group::among(op.all_axes, op.folded_axes());
  for (size_t i = 0; i < count; ++i) {
    Tile& result = op.results[i];
    op.operands[i] = op.device.all_gather(op.device.term(result.id).repeat(0, 1), 0, group).id();
    result.placement.unreduced = {};
  }
  op.attributes.set(Attr::dimensions, {0});
  op.apply();
}

}  // namespace

void emit_reduce(LocalOp& op) {
  if (op.folded_axes().empty()) return op.apply();
  const std::optional<Op> fold = fold_op(op.graph.module.computations[op.calls[0]]);
  fold ? reduce_by_fold(op, *fold) : reduce_twice(op);
}

/// The best of all are among the best of each tile. Ties still go to the lower index, since the
/// candidates stand in the order of their tiles.
void emit_topk(LocalOp& op) {
  const std::vector<CutDimension> cuts = op.cut_dimensions(0, Factor::Role::shifted);
  if (cuts.empty()) return op.apply();
  Device& device = op.device;
  const auto& [last, size, group] = cuts.front();
  const int64_t tile = op.operand(0).dims()[last];
  if (op.attributes.number(Attr::k) >= tile) {
    op.operands[0] = device.all_gather(op.operand(0), last, group).id();
    return op.apply();
  }
  op.apply();
  const Term offset = device.by_position(group.along, tile, 0, ElementType::s32);
  const Term indices = device.all_gather(device.term(op.results[1].id) + offset, last, group);
  op.operands[0] = device.all_gather(device.term(op.results[0].id), last, group).id();
  op.apply();
  const Id winners = op.results[1].id;
  op.results[1].id = device.b.add({Op::gather,
                                   &device.b.shape(winners),
                                   {indices.id(), winners},
                                   {{Attr::slice_sizes, Ints(last + 1, 1)},
                                    {Attr::collapsed_dims, {last}},
                                    {Attr::index_map, {last}},
                                    {Attr::operand_batching_dims, counting(last)},
                                    {Attr::index_batching_dims, counting(last)},
                                    {Attr::index_vector_dim, {last + 1}}}});
}

/// Both factors are masked, since zero times the other's padding could be NaN.
void emit_product(LocalOp& op) {
  if (op.folded_axes().empty()) return op.apply();
  for (const size_t side : {0, 1})
    op.mask_padding(side, op.device.scalar(op.whole(side).element, 0));
  const Ids factors = {op.operands[0], op.operands[1]};
  op.apply(working_type(op.device.b, {op.node.instruction.op, op.results[0].whole, factors}));
}

}  // namespace hlod::spmd
