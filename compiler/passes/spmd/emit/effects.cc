// The ops for which it matters on which devices they run.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/spmd/emit/local_op.h"
#include "compiler/passes/spmd/tuples.h"
#include "support/error.h"

namespace hlod::spmd {
namespace {

/// The partition that a call's sharding ties it to, if any.
std::optional<int64_t> pinned_partition(const hlo::Module& module, const Instruction& in) {
  if (in.sharding == hlo::kNone || is_partitioned_callback(in)) return std::nullopt;
  const hlo::Shardings& all = module.shardings[in.sharding];
  const auto one = std::ranges::find(all, hlo::Sharding::Kind::one_device, &hlo::Sharding::kind);
  if (one == all.end()) return std::nullopt;
  if (one->device < 0 || one->device >= module.grid.partitions) {
    refuse("{}: it is for device {}, but there are {} partitions", describe(module, in),
           one->device, module.grid.partitions);
  }
  return one->device;
}

/// The branch of the partition that makes the call.
hlo::ComputationId calling_branch(const LocalOp& op, const Shape& operands) {
  Device branch(op.graph.module, op.graph.axes);
  branch.b.set_origin(op.node.instruction.origin);
  LocalOp call(branch, op.graph, op.node, op.cuts, unpack(branch.b, branch.b.parameter(&operands)),
               {});
  call.apply();
  Ids results;
  for (const Tile& result : call.results) results.push_back(result.id);
  return branch.b.finish(branch.b.tuple(std::move(results)));
}

hlo::ComputationId idle_branch(const LocalOp& op) {
  Builder b(op.graph.module, {});
  b.set_origin(op.node.instruction.origin);
  b.parameter(b.module().shapes.tuple({}));
  Ids results;
  for (const Tile& result : op.results) {
    const Shape& shape = *result.whole;
    results.push_back(shape.is_token() ? b.add({Op::after_all, &shape})
                                       : b.splat(shape.element, shape.dims, 0));
  }
  return b.finish(b.tuple(std::move(results)));
}

}  // namespace

bool is_partitioned_callback(const Instruction& in) {
  return in.op == Op::foreign_call &&
         foreign_target(in) == "xla_ffi_partitioned_python_cpu_callback";
}

/// Every device draws numbers of its own, but only a manual axis may tell devices apart.
void emit_rng(LocalOp& op) {
  op.apply();
  if (op.graph.is_per_device || op.node.manual == AxisTable::kDistinct) return;
  const Ints regions = op.graph.axes.positions({op.node.manual});
  hlo::Groups groups(op.graph.axes.count({op.node.manual}));
  for (int64_t p = 0; p < std::ssize(regions); ++p) groups[regions[p]].push_back(p);
  op.give(op.device.broadcast(op.device.term(op.results[0].id), groups));
}

/// As under XLA, a call whose sharding names one device runs there alone, and the others receive
/// its results. Any other runs on every device.
void emit_foreign_call(LocalOp& op) {
  const std::optional<int64_t> partition = pinned_partition(op.graph.module, op.node.instruction);
  if (!partition || !op.cuts.empty()) return op.apply();
  Device& device = op.device;
  Builder& b = device.b;
  const Id operands = b.tuple(op.operands);
  const hlo::ComputationId work = calling_branch(op, b.shape(operands)), idle = idle_branch(op);
  const hlo::Computation& made = b.module().computations[idle];
  const Shape* shape = made[made.root].shape;
  const Term is_chosen = device.by_position({AxisTable::kDistinct}, 1) == *partition;
  const Ids own = unpack(
      b,
      b.add({Op::conditional, shape, {is_chosen.id(), operands, b.tuple({})}, {}, {work, idle}}));

  Ints group = counting(b.module().grid.partitions);
  std::swap(group[0], group[*partition]);
  for (size_t i = 0; i < own.size(); ++i) {
    op.results[i].id =
        b.shape(own[i]).is_token() ? own[i] : device.broadcast(device.term(own[i]), {group}).id();
  }
}

}  // namespace hlod::spmd
