#include "compiler/passes/spmd/emit/program.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/spmd/choice.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/tuples.h"

namespace hlod::spmd {
namespace {

std::string name_of(const Instruction& in) {
  if (in.op == Op::foreign_call) return foreign_target(in);
  return std::string(in.op == Op::custom_call ? custom_call_of(in).name : info(in.op).name);
}

/// Writes the computation for one region.
class RegionWriter {
 public:
  RegionWriter(Graph& graph, std::vector<passes::ReplicatedOp>& replicated)
      : graph_(graph), replicated_(replicated), device_(graph.module, graph.axes), b_(device_.b) {}

  hlo::ComputationId write_entry() {
    const hlo::Computation& old = graph_.old_entry;
    std::span<const ValueId> rest(graph_.entry.parameters);
    for (const Id id : old.parameters) {
      const size_t count = leaves_and_tokens(old[id].shape).size();
      const std::span<const ValueId> own = std::exchange(rest, rest.subspan(count)).first(count);
      std::vector<const Shape*> tiles = tile_shapes(own);
      std::span<const Shape*> shapes(tiles);
      b_.set_origin(old[id].origin);
      define(own, b_.parameter(pack(b_, *old[id].shape, shapes)));
    }
    write_nodes(graph_.entry);
    b_.set_origin(old[old.root].origin);
    const Ids results = fetch_as(graph_.entry.results, graph_.entry.results);
    std::span<const Id> leaves(results);
    return b_.finish(pack(b_, *old[old.root].shape, leaves));
  }

 private:
  /// A value's tile in some placement.
  struct Copy {
    Tile tile;
    int64_t last_use = 0;  ///< As `large_gathers_` was then.
  };
  struct Held {
    Tile made;  ///< As its op gave it, perhaps not yet reduced.
    std::map<Placement, Copy> copies;
  };

  /// Writes an inner region, whose results become those of `owner`, unless it is a condition.
  hlo::ComputationId write_inner(const Node& owner, const Region& region, bool is_condition) && {
    b_.set_origin(owner.instruction.origin);
    define(region.parameters, b_.parameter(tuple_of_tiles(region.parameters)));
    write_nodes(region);
    b_.set_origin(owner.instruction.origin);
    if (is_condition) return b_.finish(fetch(region.results[0], {}).id);
    return b_.finish(b_.tuple(fetch_as(region.results, owner.results)));
  }

  void write_nodes(const Region& region) {
    for (const Node* node : region.nodes) {
      if (!node->results.empty() && graph_[node->results[0]].is_cheap) continue;
      b_.set_origin(node->instruction.origin);
      const Op op = node->instruction.op;
      if (node->edge != hlo::Edge::none) {
        write_edge(*node);
      } else if (op == Op::copy) {
        held_[node->results[0]] = {fetch(node->operands[0], graph_[node->results[0]].placement)};
      } else if (op == Op::while_loop || op == Op::conditional || op == Op::opt_barrier) {
        write_control(*node);
      } else {
        std::vector<Tile> tiles = write_op(*node, nullptr);
        for (size_t i = 0; i < tiles.size(); ++i) held_[node->results[i]] = {std::move(tiles[i])};
      }
    }
  }

  void write_control(const Node& node) {
    Instruction in{node.instruction.op, tuple_of_tiles(node.results)};
    if (in.op == Op::conditional) {
      in.operands = {fetch(node.operands[0], {}).id};
      std::span<const ValueId> rest = std::span(node.operands).subspan(1);
      for (const Region& branch : node.regions) {
        in.operands.push_back(b_.tuple(fetch_as(rest, branch.parameters)));
        rest = rest.subspan(branch.parameters.size());
      }
    } else {
      in.operands = {b_.tuple(fetch_as(node.operands, node.results))};
    }
    for (const Region& region : node.regions) {
      const bool is_condition = in.op == Op::while_loop && in.calls.empty();
      in.calls.push_back(RegionWriter(graph_, replicated_).write_inner(node, region, is_condition));
    }
    define(node.results, b_.add(std::move(in)));
  }

  /// No element moves at an edge. The manual axes only start or stop being part of the placement.
  void write_edge(const Node& node) {
    const bool enters = node.edge == hlo::Edge::enter;
    const Value& result = graph_[node.results[0]];
    const Value& inner = enters ? result : graph_[node.operands[0]];
    Placement inside = inner.placement, outside = node.across_edge;
    for (size_t d = 0; d < outside.dims.size(); ++d) {
      // Padding inside would lie in the middle of the array outside.
      const bool is_even = inner.shape->dims[d] % graph_.axes.count(inside.dims[d]) == 0;
      if (!is_even && !outside.dims[d].empty()) inside.dims[d].clear();
      outside.dims[d] = joined({outside.dims[d], inside.dims[d]});
    }
    if (!graph_.axes.are_independent(joined(
            {outside.axes(), inside.unreduced, {enters ? AxisTable::kAlike : node.manual}}))) {
      inside = Placement::replicated(*inner.shape);
      outside = node.across_edge;
    }
    outside.unreduced = united(outside.unreduced, inside.unreduced);
    const Id tile = fetch(node.operands[0], enters ? outside : inside).id;
    held_[node.results[0]] = {{tile, result.shape, enters ? inside : outside, result.manual}};
  }

  std::vector<Tile> write_op(const Node& node, const Placement* wanted) {
    if (is_partitioned_callback(node.instruction)) {
      return LocalOp(device_, graph_, node, {}, fetch_as(node.operands, node.operands), {}).emit();
    }
    Axes terms = unreduced_axes(graph_, node);
    if (terms.empty()) terms = deferred_sums(node);
    const Choice choice = graph_.keeps_arrays_whole ? Choice{Cuts(node.row.factors.size())}
                                                    : choose_cuts(graph_, node, terms, wanted);
    if (choice.replicated_bytes > 0 && !wanted) {
      replicated_.push_back({name_of(node.instruction), describe(graph_.module, node.instruction),
                             choice.replicated_bytes});
    }

    std::vector<Placement> placements;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      placements.push_back(node.row.place(graph_.axes, i, choice.cuts));
    }
    for (const int64_t i : node.row.linear) {
      // A product takes terms from only one of its factors.
      const Axes& own = graph_[node.operands[i]].placement.unreduced;
      if (node.row.is_product && !without(terms, own).empty()) continue;
      placements[i].unreduced = terms;
      if (node.row.is_product) break;
    }
    return LocalOp(device_, graph_, node, choice.cuts, fetch_operands(node, placements), terms)
        .emit();
  }

  /// The axes along which an op should add its operands' partial sums before the devices do, which
  /// saves collectives or makes them smaller.
  Axes deferred_sums(const Node& node) {
    const Op op = node.instruction.op;
    const bool adds = op == Op::add || op == Op::subtract || op == Op::reduce;
    if (node.row.linear.empty() || (!adds && op != Op::reshape && op != Op::transpose)) return {};
    const Value& result = graph_[node.results[0]];
    Axes terms;
    for (const ValueId id :
         std::span(node.operands).first(op == Op::reduce ? 1 : node.operands.size())) {
      const Value& value = graph_[id];
      if (value.is_cheap || value.is_annotated || value.uses > 1) return {};
      const Tile& made = held_.at(id).made;
      if (!terms.empty() && terms != made.placement.unreduced) return {};
      terms = made.placement.unreduced;
      const ElementType type = value.shape->element;
      if (terms.empty() || made.fold != Op::add || (made.has_one_holder && !adds) ||
          made.placement.dims != value.placement.dims || type != info(type).arithmetic ||
          type != result.shape->element || type != b_.shape(made.id).element) {
        return {};
      }
    }
    const bool are_free =
        graph_.axes.are_independent(joined({result.placement.axes(), terms, {node.manual}}));
    return are_free ? terms : Axes();
  }

  // Tiles.

  std::vector<const Shape*> tile_shapes(std::span<const ValueId> values) {
    std::vector<const Shape*> shapes;
    for (const ValueId id : values) {
      const Value& value = graph_[id];
      shapes.push_back(
          b_.array(value.shape->element, graph_.axes.tile_dims(*value.shape, value.placement)));
    }
    return shapes;
  }

  const Shape* tuple_of_tiles(const ValueIds& values) {
    return graph_.module.shapes.tuple(tile_shapes(values));
  }

  void define(std::span<const ValueId> values, Id packed) {
    const Ids leaves = unpack(b_, packed);
    for (size_t i = 0; i < values.size(); ++i) {
      const Value& value = graph_[values[i]];
      held_[values[i]] = {{leaves[i], value.shape, value.placement, value.manual}};
    }
  }

  /// Fetches each of `values` in the placement of its counterpart.
  Ids fetch_as(std::span<const ValueId> values, const ValueIds& counterparts) {
    Ids tiles;
    for (const ValueId like : counterparts)
      tiles.push_back(fetch(values[tiles.size()], graph_[like].placement).id);
    return tiles;
  }

  Tile fetch(ValueId id, const Placement& placement) {
    auto& copies = held_[id].copies;
    auto copy = copies.find(placement);
    if (copy == copies.end()) {
      const Tile from = source(id, placement);
      copy = copies.emplace(placement, Copy{reshard(device_, from, placement)}).first;
      large_gathers_ += is_large_gather(graph_[id], placement);
    }
    copy->second.last_use = large_gathers_;
    return copy->second.tile;
  }

  /// The tile to make a copy from. Several users share one reduction, to the value's own placement.
  Tile source(ValueId id, const Placement& placement) {
    const Value& value = graph_[id];
    if (value.is_cheap) return write_op(*value.maker, &placement).front();
    const Tile& made = held_.at(id).made;
    const bool is_direct = placement == value.placement || placement == made.placement ||
                           (value.uses == 1 && !value.is_annotated);
    return is_direct ? made : fetch(id, value.placement);
  }

  bool is_large_gather(const Value& value, const Placement& placement) const {
    constexpr int64_t kLargeBytes = 2 << 20;
    const int64_t bytes = graph_.axes.tile_bytes(*value.shape, placement);
    return bytes >= kLargeBytes && bytes > graph_.axes.tile_bytes(*value.shape, value.placement);
  }

  /// A fully sharded model gathers each weight for the forward pass, and needs it again for the
  /// backward pass. To keep them all would undo the sharding, so a product gathers its factor anew
  /// if others have been gathered since. A barrier makes that wait for the product's other factor.
  Ids fetch_operands(const Node& node, const std::vector<Placement>& placements) {
    const Op op = node.instruction.op;
    for (size_t side = 0; side < 2 && (op == Op::dot || op == Op::convolution); ++side) {
      const ValueId id = node.operands[side];
      auto& copies = held_[id].copies;
      const auto copy = copies.find(placements[side]);
      if (copy == copies.end() || copy->second.last_use + 1 >= large_gathers_ ||
          !is_large_gather(graph_[id], placements[side])) {
        continue;
      }
      Tile part = fetch(id, graph_[id].placement);
      const Id both = b_.tuple({part.id, fetch(node.operands[1 - side], placements[1 - side]).id});
      const Id barrier = b_.add({Op::opt_barrier, &b_.shape(both), {both}});
      part.id = b_.element(barrier, 0);
      copy->second = {reshard(device_, part, placements[side]), ++large_gathers_};
      Ids tiles(2, b_.element(barrier, 1));
      tiles[side] = copy->second.tile.id;
      return tiles;
    }
    Ids tiles;
    for (const Placement& placement : placements)
      tiles.push_back(fetch(node.operands[tiles.size()], placement).id);
    return tiles;
  }

  Graph& graph_;
  std::vector<passes::ReplicatedOp>& replicated_;
  Device device_;
  Builder& b_;
  std::unordered_map<ValueId, Held> held_;
  int64_t large_gathers_ = 0;
};

}  // namespace

std::vector<passes::ReplicatedOp> emit_program(Graph& graph) {
  std::vector<passes::ReplicatedOp> replicated;
  RegionWriter(graph, replicated).write_entry();
  return replicated;
}

}  // namespace hlod::spmd
