// Transposes and long reductions run badly under the plain mapping of points to threads. Each is
// rewritten here as two nests that run well.

#include <algorithm>

#include "compiler/backend/cuda/joining.h"
#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/dim_lists.h"

namespace hlod::cuda {
namespace {

constexpr int64_t kTile = 32;
/// The extra element spreads a column of the tile over the banks of shared memory.
constexpr int64_t kTileRow = kTile + 1;
constexpr int64_t kFewestTransposed = 1 << 16;
constexpr size_t kMostTiles = 4;
constexpr int64_t kLongestReduction = 1 << 16, kPieceOfReduction = 1 << 13;

/// Rewrites an address of another nest, given what each of that nest's axes is in the builder.
Address moved(const CallBuilder& builder, const Address& old, std::span<const Address> axes) {
  Address at = builder.fixed(old.offset);
  at.terms = old.terms;
  for (size_t axis = 0; axis < axes.size(); ++axis) at = at + axes[axis] * old.strides[axis];
  return at;
}

NodeId read_again(CallBuilder& builder, const Node& node, const Address& old,
                  std::span<const Address> axes, Buffers buffers) {
  const Address at = moved(builder, old, axes);
  return node.op == ScalarOp::index ? builder.index(node.type, at)
                                    : builder.read(node.type, buffers[old.buffer], at);
}

Address store_again(const CallBuilder& builder, Address old, std::span<const Address> axes,
                    std::span<const NodeId> nodes) {
  for (Address::Term& term : old.terms) term.node = nodes[term.node];
  return moved(builder, old, axes);
}

/// A builder over the tiles of a nest's axes `down` and last, and then over one tile.
struct Tiling {
  Tiling(const Nest& nest, int down, bool by_columns)
      : tiles(tile_counts(nest, down)), builder(joined({tiles, {kTile, kTile}})) {
    const int rank = nest.axes();
    const Address row = builder.along(rank + by_columns),
                  column = builder.along(rank + !by_columns);
    in_tile =
        builder.strided(row_major_strides(tiles)) * (kTile * kTileRow) + row + column * kTileRow;
    NodeId is_there = builder.truth();
    for (int axis = 0; axis < rank; ++axis) {
      Address& along = axes.emplace_back(builder.along(axis));
      if (axis != down && axis != rank - 1) continue;
      along = along * kTile + (axis == down ? row : column);
      if (nest.extents[axis] % kTile == 0) continue;
      is_there =
          builder.both(is_there, builder.is_below(builder.number(along), nest.extents[axis]));
    }
    if (is_there != builder.truth()) builder.only_where(is_there);
  }

  static Ints tile_counts(const Nest& nest, int down) {
    Ints counts = nest.extents;
    for (int64_t* count : {&counts[down], &counts.back()}) *count = (*count + kTile - 1) / kTile;
    return counts;
  }

  Ints tiles;
  CallBuilder builder;
  std::vector<Address> axes;
  Address in_tile;
};

/// The axis along which a load walks through memory, if that is not the nest's last.
std::optional<int> transposed_axis(const Nest& nest, const Node& node) {
  if (node.op != ScalarOp::load) return std::nullopt;
  const Address& address = nest.addresses[node.value];
  if (!address.terms.empty() || std::abs(address.strides.back()) < kTile / 2) return std::nullopt;
  for (int axis = 0; axis < nest.axes(); ++axis) {
    if (address.strides[axis] == 1 && nest.extents[axis] >= kTile / 2) return axis;
  }
  return std::nullopt;
}

}  // namespace

/// A block reads a tile into shared memory along its columns, and then works along its rows.
void tile_transposes(Lowering& out, const Nest& nest, Buffers buffers) {
  if (!nest.accumulators.empty() || nest.points() < kFewestTransposed ||
      nest.extents.back() < kTile / 2)
    return;
  std::optional<int> down;
  for (const Node& node : nest.nodes) down = down ? down : transposed_axis(nest, node);
  if (!down) return;

  Tiling fill(nest, *down, true), work(nest, *down, false);
  std::vector<BufferId> staged;
  const std::vector<NodeId> nodes =
      work.builder.replay(nest, [&](const Node& node, const Address& old) {
        if (staged.size() == kMostTiles || transposed_axis(nest, node) != down) {
          return read_again(work.builder, node, old, work.axes, buffers);
        }
        staged.push_back(
            add_buffer(out.plan, product(work.tiles) * kTile * kTileRow * byte_size(node.type)));
        fill.builder.write(staged.back(), fill.in_tile,
                           read_again(fill.builder, node, old, fill.axes, buffers));
        return work.builder.read(node.type, staged.back(), work.in_tile);
      });
  for (const auto [node, address] : nest.stores) {
    const Address& old = nest.addresses[address];
    work.builder.write(buffers[old.buffer], store_again(work.builder, old, work.axes, nodes),
                       nodes[node]);
  }
  Block stages = {fill.builder.finish(out.plan), work.builder.finish(out.plan)};
  out.steps.push_back(make_kernel(out.plan, std::move(stages), product(work.tiles), staged));
}

/// One block reduces each parallel point. So a long reduction with few parallel points is first
/// reduced in pieces, to give more blocks work.
void split_reduction(Lowering& out, const Nest& nest, Buffers buffers) {
  const int cut = nest.parallel_axes;
  const int64_t points = nest.parallel_points(), length = nest.points() / points;
  if (length <= kLongestReduction || points >= kEnoughBlocks) return;
  const std::vector<Fold> folds = as_folds(nest);
  if (folds.size() != 1) return;
  int64_t pieces = std::min(length / kPieceOfReduction, nest.extents[cut]);
  pieces = std::min(pieces, kPieceOfReduction);
  while (nest.extents[cut] % pieces != 0) --pieces;
  if (pieces == 1) return;

  const Accumulator& old = nest.accumulators[0];
  const ElementType type = nest.nodes[old.node].type;
  const BufferId partial = add_buffer(out.plan, points * pieces * byte_size(type));
  const Ints parallel(nest.extents.begin(), nest.extents.begin() + cut);
  const Ints strides = row_major_strides(joined({parallel, {pieces}}));
  Ints reduced(nest.extents.begin() + cut, nest.extents.end());
  reduced[0] /= pieces;

  CallBuilder first(joined({parallel, {pieces}}), reduced), second(parallel, Ints{pieces});
  std::vector<Address> first_axes, second_axes;
  for (int axis = 0; axis < nest.axes(); ++axis) {
    first_axes.push_back(first.along(axis + (axis >= cut)));
    second_axes.push_back(axis < cut ? second.along(axis) : second.fixed(0));
  }
  first_axes[cut] = first_axes[cut] + first.along(cut) * reduced[0];

  std::vector<NodeId> nodes = first.replay(nest, [&](const Node& node, const Address& at) {
    return read_again(first, node, at, first_axes, buffers);
  });
  for (const auto [node, address] : nest.stores) {
    const Address& at = nest.addresses[address];
    first.write(buffers[at.buffer], store_again(first, at, first_axes, nodes), nodes[node]);
  }
  first.nest().accumulators = {{nodes[old.node], nodes[old.initial], nodes[old.next]}};
  first.write_total(partial, first.strided(strides), nodes[old.node]);
  out.add(first);

  nodes = second.replay(nest, [&](const Node& node, const Address& at) {
    return read_again(second, node, at, second_axes, buffers);
  });
  const NodeId piece = second.read(type, partial, second.strided(strides));
  second.nest().accumulators = {
      {nodes[old.node], nodes[old.initial], second.apply(folds[0].op, nodes[old.node], piece)}};
  for (const auto [node, address] : nest.totals) {
    const Address& at = nest.addresses[address];
    second.write_total(buffers[at.buffer], store_again(second, at, second_axes, nodes),
                       nodes[node]);
  }
  out.add(second);
}

}  // namespace hlod::cuda
