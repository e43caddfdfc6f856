#include "compiler/passes/spmd/partition.h"

#include <algorithm>

#include "compiler/ir/canonical.h"
#include "compiler/ir/order.h"
#include "compiler/ir/replicas.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/spmd/annotations.h"
#include "compiler/passes/spmd/emit/program.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

/// Whether this is an edge of a manual region at which some array is cut.
bool changes_shape(const hlo::Computation& computation, const hlo::Instruction& in) {
  if (edge_of(in) == hlo::Edge::none) return false;
  std::vector<const hlo::Shape*> arrays;
  for (const hlo::Id operand : in.operands) {
    std::ranges::copy(leaves(computation[operand].shape), std::back_inserter(arrays));
  }
  return arrays != leaves(in.shape);
}

/// The first instruction whose result can differ between devices, or null.
const hlo::Instruction* find_per_device(const hlo::Module& module) {
  for (const hlo::Computation& computation : module.computations) {
    for (const hlo::Instruction& in : computation.instructions) {
      if (is_collective(in.op) || in.op == hlo::Op::replica_id || in.op == hlo::Op::partition_id ||
          changes_shape(computation, in)) {
        return &in;
      }
    }
  }
  return nullptr;
}

/// Leaves only the cuts that the module's meaning depends on: those of its entry and its edges.
void keep_arrays_whole(spmd::Graph& graph) {
  graph.keeps_arrays_whole = true;
  for (const spmd::Node& node : graph.nodes) {
    for (const spmd::ValueId id : node.results) {
      if (std::ranges::binary_search(graph.entry.results, id)) continue;
      graph[id].placement = spmd::Placement::replicated(*graph[id].shape);
    }
    if (node.edge == hlo::Edge::none) continue;
    graph[node.edge == hlo::Edge::enter ? node.operands[0] : node.results[0]].placement =
        node.across_edge;
  }
}

/// A framework can describe only even tiles, along whole axes of its mesh. This takes back what
/// propagation has added to `declared` beyond those.
spmd::Placement rounded_off(const spmd::AxisTable& axes, const spmd::Value& value,
                            const spmd::Placement& declared) {
  spmd::Placement placement = value.placement;
  for (size_t d = 0; d < declared.dims.size(); ++d) {
    spmd::Axes& dim = placement.dims[d];
    while (dim.size() > declared.dims[d].size() &&
           (value.shape->dims[d] % axes.count(dim) != 0 || axes.in_named_axes(dim) != dim)) {
      dim.pop_back();
    }
  }
  return placement;
}

std::vector<ReplicatedOp> write_for_devices(spmd::Graph& graph) {
  hlo::Module& module = graph.module;
  std::vector<ReplicatedOp> replicated = emit_program(graph);
  order_computations(module, static_cast<hlo::ComputationId>(module.computations.size()) - 1);
  number_devices(module);
  hlo::canonicalize(module);  // A collective that nothing uses must not join one that is needed.
  combine_collectives(module);
  hlo::verify(module);
  return replicated;
}

}  // namespace

Partitioning partition(hlo::Module& module, const std::vector<bool>& open_results) {
  spmd::Graph graph(module);
  unfold(graph, &open_results);
  if (graph.is_per_device) {
    keep_arrays_whole(graph);
  } else {
    std::vector<spmd::Placement> declared;
    for (const spmd::ValueId id : graph.entry.results) declared.push_back(graph[id].placement);
    propagate(graph);
    for (size_t i = 0; i < declared.size(); ++i) {
      spmd::Value& result = graph[graph.entry.results[i]];
      result.placement = rounded_off(graph.axes, result, declared[i]);
    }
  }

  Partitioning done;
  const auto tiling = [&](spmd::ValueId id) { return tiling_of(graph.axes, graph[id].placement); };
  auto next = graph.entry.parameters.begin();
  for (const hlo::Id id : graph.old_entry.parameters) {
    std::vector<hlo::Tiling>& own =
        done.parameters.emplace_back(leaves_and_tokens(graph.old_entry[id].shape).size());
    for (hlo::Tiling& each : own) each = tiling(*next++);
  }
  std::ranges::transform(graph.entry.results, std::back_inserter(done.results), tiling);
  for (const auto& [number, members] : graph.sharding_groups) {
    const spmd::Value& first = graph[members.front()];
    done.groups[number] = tiling_of(
        graph.axes, rounded_off(graph.axes, first, spmd::Placement::replicated(*first.shape)));
  }
  done.replicated = write_for_devices(graph);
  return done;
}

void partition_keeping_shapes(hlo::Module& module) {
  const hlo::Grid grid = module.grid;
  if (grid.partitions == 1) return;
  const hlo::Instruction* per_device = find_per_device(module);
  if (!per_device) {
    module.grid = {};
    return;
  }
  if (grid.replicas < 1 || grid.replicas > hlo::kMostReplicas / grid.partitions) {
    refuse(
        "the module has replica_count={} and num_partitions={}, but {} can run on only 1 to {} "
        "devices",
        grid.replicas, grid.partitions, describe(module, *per_device), hlo::kMostReplicas);
  }
  spmd::Graph graph(module);
  unfold(graph, nullptr);
  keep_arrays_whole(graph);
  write_for_devices(graph);
}

}  // namespace hlod::passes
