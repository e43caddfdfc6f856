// Select-and-scatter as a gather, so that no two threads write one element. Each window records
// which of its positions, or taps, it selects. Then each element looks at the windows that cover
// it.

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
  CallBuilder builder(sources, window);
  NodeId is_there = builder.truth();
  Address at = builder.fixed(0);
  for (int d = 0; d < rank; ++d) {
    const Dimension& dim = spec.dims(d);
    Address along = builder.along(d) * dim.stride() + builder.along(rank + d) +
                    builder.fixed(-dim.padding_low());
    if (is_windowed(dim)) {
      const NodeId is_inside = builder.is_below(builder.number(along), dim.operand());
      along = builder.term(builder.select(is_inside, builder.number(along), builder.number(0)));
      is_there = builder.both(is_there, is_inside);
    }
    at = at * dim.operand() + along;
  }
  const NodeId offered = builder.read(type, operand, at);
  const NodeId best = builder.accumulator(type, 0), chosen = builder.accumulator(s32, 1);
  const NodeId keeps = builder.call(decode(spec.select().body()), {{best, offered}})[0];
  const NodeId takes = builder.both(
      is_there, builder.either(builder.apply_with(less, chosen, 0), builder.opposite(keeps)));
  const NodeId tap = builder.index(s32, builder.strided(row_major_strides(window), rank));
  builder.nest().accumulators = {
      {best, builder.bits(type, 0), builder.select(takes, offered, best)},
      {chosen, builder.bits(s32, -1), builder.select(takes, tap, chosen)}};
  const BufferId taps = add_buffer(out.plan, 4 * product(sources));
  builder.write_total(taps, builder.strided(row_major_strides(sources)), chosen);
  out.add(builder);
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
  CallBuilder builder(dims, covering);
  NodeId is_there = builder.truth();
  Address window = builder.fixed(0), tap = builder.fixed(0);
  for (int d = 0; d < rank; ++d) {
    const Dimension& dim = spec.dims(d);
    Address along = builder.along(d);
    if (is_windowed(dim)) {
      const Address padded = along + builder.fixed(dim.padding_low());
      const Address source =
          builder.term(builder.apply_with(divide, builder.number(padded), dim.stride())) +
          builder.along(rank + d) + builder.fixed(1 - covering[d]);
      const Address within = padded + source * -dim.stride();
      const NodeId covers = builder.both(builder.is_below(builder.number(source), dim.source()),
                                         builder.is_below(builder.number(within), dim.window()));
      along = builder.term(builder.select(covers, builder.number(source), builder.number(0)));
      tap = tap * dim.window() + within;
      is_there = builder.both(is_there, covers);
    }
    window = window * dim.source() + along;
  }
  const NodeId is_chosen = builder.both(
      is_there, builder.apply(equal, builder.read(s32, taps, window), builder.index(s32, tap)));
  const Address here = builder.strided(row_major_strides(dims));
  const NodeId total = builder.accumulator(type, 0);
  const NodeId more = builder.call(scatter, {{total, builder.read(type, buffers[1], window)}})[0];
  builder.nest().accumulators = {
      {total, builder.read(type, buffers[2], here), builder.select(is_chosen, more, total)}};
  builder.write_total(buffers[2], here, total);
  out.add(builder);
}

}  // namespace hlod::cuda
