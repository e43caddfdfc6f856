// The form in which a module is partitioned. Calls are inlined and tuples are taken apart, so that
// each use of an array can have a placement of its own.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/passes/spmd/axes.h"
#include "compiler/passes/spmd/factors.h"

namespace hlod::spmd {

using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;

struct Node;

/// An array or a token. In a manual region, its shape is that of one device's part.
struct Value {
  const hlo::Shape* shape = nullptr;
  /// Partitions that differ along this axis run a manual region on values of their own.
  Axis manual = AxisTable::kAlike;
  Placement placement;
  std::vector<bool> is_open;  ///< For each dimension, whether propagation may cut it further.
  bool is_annotated = false;
  /// It is made from constants and scalars by a few ops, so each user makes the tile that it wants.
  bool is_cheap = false;
  const Node* maker = nullptr;  ///< Null for a parameter, and for the state of a loop.
  int uses = 0;
};

/// The entry, or a condition, body or branch. It uses no value from outside.
struct Region {
  ValueIds parameters, results;
  std::vector<Node*> nodes;
};

/// An op on values. A `copy` is a constraint: its result is annotated. A loop's results are also
/// the parameters of both its regions.
struct Node {
  hlo::Instruction instruction;                   ///< It has no operands.
  std::vector<const hlo::Shape*> operand_shapes;  ///< With their tuples.
  ValueIds operands, results;
  Axis manual = AxisTable::kAlike;
  std::vector<Region> regions;
  Row row;

  /// Unless it is 0, the node is a `concatenate` that rolls its one operand: that from this
  /// position on comes first.
  int64_t roll = 0;

  hlo::Edge edge = hlo::Edge::none;
  Placement across_edge;  ///< The manual axes that divide the array outside an edge.
};

struct Graph {
  explicit Graph(hlo::Module& module)
      : module(module), old_entry(module.entry()), axes(module.grid.partitions) {}

  Value& operator[](ValueId id) { return values[id]; }
  const Value& operator[](ValueId id) const { return values[id]; }
  /// Returns an element of an array of integers, if it is plainly a constant.
  std::optional<int64_t> integer_at(ValueId id, int64_t position = 0) const;

  hlo::Module& module;
  const hlo::Computation old_entry;  ///< The module gains computations after it.
  AxisTable axes;
  std::deque<Value> values;
  std::deque<Node> nodes;  ///< In the order of the program. A node precedes those of its regions.
  Region entry;
  std::map<int64_t, ValueIds> sharding_groups;  ///< The values of a group are to be cut alike.
  /// The module tells devices apart outside its manual regions, so an array there may differ from
  /// one device to the next, and must not be cut.
  bool is_per_device = false;
  bool keeps_arrays_whole = false;  ///< Only the entry and the edges of manual regions cut arrays.
};

/// Fills the graph from its module. Only what the module annotates has a placement afterwards.
///
/// `open_results` is as in partition.h. Without it, the entry's own shardings are ignored.
void unfold(Graph& graph, const std::vector<bool>* open_results);

/// Gives every other value the placement that its neighbours suggest.
void propagate(Graph& graph);

/// Returns the axes along which a node can work on unreduced operands, a term at a time.
Axes unreduced_axes(const Graph& graph, const Node& node);

}  // namespace hlod::spmd
