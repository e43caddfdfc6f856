// Select-and-scatter, turned round so that no two threads write one element: each window notes the
// tap that it selects, and then each element looks at the windows that cover it.

#include "compiler/backend/cuda/lower/lowering.h"

namespace hlod::cuda {
namespace {

using enum ScalarOp;
using enum ElementType;
using Dimension = proto::SelectAndScatter::Dimension;

bool is_windowed(const Dimension& dim) {
  return dim.window() != 1 || dim.stride() != 1 || dim.padding_low() != 0 ||
         dim.source() != dim.operand();
}

Ints each(const proto::SelectAndScatter& spec, int64_t (*size)(const Dimension&)) {
  Ints sizes;
  for (const Dimension& dim : spec.dims()) sizes.push_back(size(dim));
  return sizes;
}

/// Gives the buffer of taps, numbered in row-major order. A window of padding alone has -1.
BufferId select_taps(Lowering& out, const proto::SelectAndScatter& spec, ElementType type,
                     BufferId operand) {
  const Ints sources = each(spec, [](auto& dim) { return dim.source(); });
  const Ints window = each(spec, [](auto& dim) { return dim.window(); });
  const int rank = spec.dims_size();
  Draft draft(sources, window);
  NodeId is_there = draft.truth();
  Address at = draft.fixed(0);
  for (int d = 0; d < rank; ++d) {
    const Dimension& dim = spec.dims(d);
    Address along =
        draft.along(d) * dim.stride() + draft.along(rank + d) + draft.fixed(-dim.padding_low());
    if (is_windowed(dim)) {
      const NodeId is_inside = draft.is_below(draft.number(along), dim.operand());
      along = draft.term(draft.select(is_inside, draft.number(along), draft.number(0)));
      is_there = draft.both(is_there, is_inside);
    }
    at = at * dim.operand() + along;
  }
  const NodeId offered = draft.read(type, operand, at);
  const NodeId best = draft.accumulator(type, 0), chosen = draft.accumulator(s32, 1);
  const NodeId keeps = draft.call(decode(spec.select().body()), {{best, offered}})[0];
  const NodeId takes =
      draft.both(is_there, draft.either(draft.apply_with(less, chosen, 0), draft.opposite(keeps)));
  const NodeId tap = draft.index(s32, draft.strided(row_major_strides(window), rank));
  draft.nest().accumulators = {{best, draft.bits(type, 0), draft.select(takes, offered, best)},
                               {chosen, draft.bits(s32, -1), draft.select(takes, tap, chosen)}};
  const BufferId taps = add_buffer(out.plan, 4 * product(sources));
  draft.write_total(taps, draft.strided(row_major_strides(sources)), chosen);
  out.add(draft);
  return taps;
}

}  // namespace

void lower_select_and_scatter(Lowering& out, const proto::SelectAndScatter& spec, Buffers buffers) {
  if (product(each(spec, [](auto& dim) { return dim.window(); })) >> 31 != 0) return;
  const Nest scatter = decode(spec.scatter().body());
  const ElementType type = scatter.nodes[scatter.stores[0].node].type;
  const BufferId taps = select_taps(out, spec, type, buffers[0]);

  const Ints dims = each(spec, [](auto& dim) { return dim.operand(); });
  const Ints covering = each(spec, [](auto& dim) { return (dim.window() - 1) / dim.stride() + 1; });
  const int rank = spec.dims_size();
  Draft draft(dims, covering);
  NodeId is_there = draft.truth();
  Address window = draft.fixed(0), tap = draft.fixed(0);
  for (int d = 0; d < rank; ++d) {
    const Dimension& dim = spec.dims(d);
    Address along = draft.along(d);
    if (is_windowed(dim)) {
      const Address padded = along + draft.fixed(dim.padding_low());
      const Address source =
          draft.term(draft.apply_with(divide, draft.number(padded), dim.stride())) +
          draft.along(rank + d) + draft.fixed(1 - covering[d]);
      const Address within = padded + source * -dim.stride();
      const NodeId covers = draft.both(draft.is_below(draft.number(source), dim.source()),
                                       draft.is_below(draft.number(within), dim.window()));
      along = draft.term(draft.select(covers, draft.number(source), draft.number(0)));
      tap = tap * dim.window() + within;
      is_there = draft.both(is_there, covers);
    }
    window = window * dim.source() + along;
  }
  const NodeId is_chosen = draft.both(
      is_there, draft.apply(equal, draft.read(s32, taps, window), draft.index(s32, tap)));
  const Address here = draft.strided(row_major_strides(dims));
  const NodeId total = draft.accumulator(type, 0);
  const NodeId more = draft.call(scatter, {{total, draft.read(type, buffers[1], window)}})[0];
  draft.nest().accumulators = {
      {total, draft.read(type, buffers[2], here), draft.select(is_chosen, more, total)}};
  draft.write_total(buffers[2], here, total);
  out.add(draft);
}

}  // namespace hlod::cuda
