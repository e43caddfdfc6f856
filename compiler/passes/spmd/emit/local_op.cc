#include "compiler/passes/spmd/emit/local_op.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/tuples.h"

namespace hlod::spmd {

LocalOp::LocalOp(Device& device, const Graph& graph, const Node& node, Cuts chosen, Ids operands,
                 const Axes& terms)
    : device(device),
      graph(graph),
      node(node),
      cuts(std::move(chosen)),
      operands(std::move(operands)),
      attributes(node.instruction.attributes),
      calls(node.instruction.calls),
      all_axes(joined({terms, {node.manual}})) {
  for (const Axes& cut : cuts) all_axes = joined({all_axes, cut});
  for (const ValueId id : node.results) {
    Placement placement = node.row.place(graph.axes, node.operands.size() + results.size(), cuts);
    placement.unreduced = united(terms, folded_axes());
    results.push_back({hlo::kNone, graph[id].shape, std::move(placement), node.manual});
  }
}

std::vector<Tile> LocalOp::emit() {
  switch (node.instruction.op) {
    case Op::iota: emit_iota(*this); break;
    case Op::slice: emit_slice(*this); break;
    case Op::reverse: emit_reverse(*this); break;
    case Op::pad: emit_pad(*this); break;
    case Op::concatenate: emit_concatenate(*this); break;
    case Op::dynamic_slice: emit_dynamic_slice(*this); break;
    case Op::dynamic_update_slice: emit_dynamic_update_slice(*this); break;
    case Op::gather: emit_gather(*this); break;
    case Op::scatter: emit_scatter(*this); break;
    case Op::reduce: emit_reduce(*this); break;
    case Op::topk: emit_topk(*this); break;
    case Op::dot:
    case Op::ragged_dot: emit_product(*this); break;
    case Op::reduce_window: emit_reduce_window(*this); break;
    case Op::convolution: emit_convolution(*this); break;
    case Op::rng:
    case Op::rng_get_and_update_state: emit_rng(*this); break;
    case Op::foreign_call: emit_foreign_call(*this); break;
    default: apply();
  }
  return std::move(results);
}

const Shape& LocalOp::whole(size_t array) const {
  const size_t count = node.operands.size();
  return *graph[array < count ? node.operands[array] : node.results[array - count]].shape;
}

void LocalOp::set(Attr attr, int64_t position, int64_t value) {
  Ints values = list(attr);
  values[position] = value;
  attributes.set(attr, std::move(values));
}

std::vector<CutDimension> LocalOp::cut_dimensions(size_t array, Factor::Role role) const {
  std::vector<CutDimension> found;
  for (int64_t d = 0; d < whole(array).rank(); ++d) {
    for (const int64_t factor : node.row.arrays[array][d]) {
      if (node.row.factors[factor].role != role || cuts[factor].empty()) continue;
      found.push_back({d, whole(array).dims[d], Group::among(all_axes, cuts[factor])});
    }
  }
  return found;
}

Axes LocalOp::folded_axes() const {
  Axes folded;
  for (size_t f = 0; f < cuts.size(); ++f) {
    if (node.row.factors[f].role == Factor::Role::folded) folded = joined({folded, cuts[f]});
  }
  return folded;
}

void LocalOp::mask_padding(size_t number, const Term& fill) {
  for (const auto& [dim, size, group] : cut_dimensions(number, Factor::Role::folded)) {
    // Such factors have no padding, and their tiles may have gained halos by now.
    const Ints& own = node.row.arrays[number][dim];
    if (own.size() > 1 || node.row.factors[own[0]].must_be_even) continue;
    operands[number] = device.mask_padding(operand(number), dim, group.along, size, fill).id();
  }
}

void LocalOp::apply(std::optional<ElementType> type) {
  Builder& b = device.b;
  std::vector<const Shape*> tiles;
  for (const Tile& result : results) {
    tiles.push_back(b.array(type.value_or(result.whole->element),
                            device.axes.tile_dims(*result.whole, result.placement)));
  }
  std::span<const Shape*> shapes(tiles);
  Instruction in{
      node.instruction.op, pack(b, *node.instruction.shape, shapes), {}, attributes, calls};
  std::span<const Id> rest(operands);
  for (const Shape* shape : node.operand_shapes) in.operands.push_back(pack(b, *shape, rest));

  const bool is_pure = in.op != Op::rng && in.op != Op::rng_get_and_update_state &&
                       in.op != Op::custom_call && in.op != Op::foreign_call;
  const Ids leaves = unpack(b, is_pure ? b.add(std::move(in)) : b.add_unshared(std::move(in)));
  for (size_t i = 0; i < leaves.size(); ++i) results[i].id = leaves[i];
}

Term clamped(const Term& index, int64_t low, int64_t high, ElementType type) {
  if (is_unsigned(index.type()))
    return index.to(ElementType::u64).apply(Op::minimum, high).to(type);
  const Term wide = byte_size(index.type()) <= byte_size(type) ? index.to(type) : index;
  return wide.apply(Op::maximum, low).apply(Op::minimum, high).to(type);
}

}  // namespace hlod::spmd
