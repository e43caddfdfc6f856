#include "compiler/passes/spmd/emit/tile.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/spmd/moves.h"

namespace hlod::spmd {
namespace {

/// Pairs each partition with one that holds the tile that it wants, which is itself if it can be.
hlo::Groups sources_and_targets(const AxisTable& axes, const Tile& tile, const Placement& to) {
  const Ints held = axes.positions(joined({{tile.manual}, tile.placement.axes()}));
  const Ints wanted = axes.positions(joined({{tile.manual}, to.axes()}));
  std::multimap<int64_t, int64_t> spare;
  for (int64_t p = 0; p < std::ssize(held); ++p) {
    if (held[p] != wanted[p]) spare.emplace(held[p], p);
  }
  hlo::Groups pairs;
  for (int64_t p = 0; p < std::ssize(held); ++p) {
    const bool has_it = held[p] == wanted[p];
    pairs.push_back({has_it ? p : spare.extract(spare.lower_bound(wanted[p])).mapped(), p});
  }
  return pairs;
}

/// Calls `combine` with the terms, and the op that combines them.
template <class Combine>
Term reduce_terms(const Tile& tile, const Term& x, const Combine& combine) {
  if (!tile.has_one_holder) return combine(x, tile.fold);
  if (!is_float(x.type())) return combine(x, Op::bit_or);
  return combine(x.bitcast(unsigned_of_size(byte_size(x.type()))), Op::bit_or).bitcast(x.type());
}

Term make_move(Device& device, const Tile& tile, const Move& move) {
  const Term x = device.term(tile.id);
  const Group group = Group::among(joined({tile.placement.axes(), {tile.manual}}), move.axes);
  const Ints after = device.axes.tile_dims(*tile.whole, move.after);
  const int64_t d = move.dim, members = device.axes.count(move.axes);
  const auto in_equal_parts = [&] { return device.resize(x, d, after[d] * members); };
  switch (move.kind) {
    case Move::Kind::slice: {
      const Term start = device.by_position(move.axes, after[d]);
      return device.dynamic_slice(in_equal_parts(), d, start, after[d]);
    }
    case Move::Kind::reduce_scatter:
      return reduce_terms(tile, in_equal_parts(), [&](const Term& terms, Op fold) {
        return device.reduce_scatter(terms, d, fold, group);
      });
    case Move::Kind::all_reduce:
      return reduce_terms(tile, x, [&](const Term& terms, Op fold) {
        return device.all_reduce(terms, fold, group);
      });
    case Move::Kind::all_to_all:
      return device.resize(device.all_to_all(in_equal_parts(), d, move.from_dim, group),
                           move.from_dim, after[move.from_dim]);
    case Move::Kind::permute:
      return device.permute(x, sources_and_targets(device.axes, tile, move.after));
    case Move::Kind::all_gather: return device.resize(device.all_gather(x, d, group), d, after[d]);
    case Move::Kind::pad_with_zeros: {
      Ints dims = x.dims();
      dims[d] *= members;
      const Term zeros = device.term(device.b.splat(x.type(), dims, 0));
      const Term start = device.by_position(move.axes, x.dims()[d]);
      return device.resize(device.dynamic_update(zeros, d, start, x), d, after[d]);
    }
    case Move::Kind::keep_on_first: break;
  }
  return device.on_first(move.axes, x, device.scalar(x.type(), 0));
}

}  // namespace

Tile reshard(Device& device, Tile tile, const Placement& to) {
  const Shape& whole = *tile.whole;
  if (whole.is_token()) return tile;
  if (whole.elements() == 0 && tile.placement != to) {
    return {device.b.splat(whole.element, device.axes.tile_dims(whole, to), 0), &whole, to};
  }
  if (tile.fold != Op::add && !to.unreduced.empty()) tile = reshard(device, tile, {to.dims});
  for (const Move& move : plan_moves(device.axes, whole, tile.manual, tile.placement, to)) {
    tile.id = make_move(device, tile, move).id();
    tile.placement = move.after;
    if (move.after.unreduced.empty()) tile.id = device.b.convert(tile.id, whole.element);
  }
  return {device.b.convert(tile.id, whole.element), &whole, to, tile.manual};
}

}  // namespace hlod::spmd
