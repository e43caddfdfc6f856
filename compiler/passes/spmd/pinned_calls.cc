// Decides on which partitions a foreign call runs, as XLA's partitioner does. One whose sharding
// names a single device is pinned: it runs there alone, and the others receive its results. Any
// other runs on every partition, which makes a difference only if it has a side effect.

#include <algorithm>
#include <map>
#include <optional>

#include "compiler/ir/foreign_call.h"
#include "compiler/passes/spmd/appender.h"
#include "compiler/passes/spmd/partition.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

std::optional<int64_t> pinned_partition(const hlo::Module& module, const Instruction& in) {
  if (in.op != Op::foreign_call || in.sharding == hlo::kNone) return std::nullopt;
  const hlo::Shardings& all = module.shardings[in.sharding];
  const auto one = std::ranges::find(all, hlo::Sharding::Kind::one_device, &hlo::Sharding::kind);
  if (one == all.end()) return std::nullopt;
  if (one->device < 0 || one->device >= module.grid.partitions) {
    refuse("{}: it is for device {}, but there are {} partitions", describe(module, in),
           one->device, module.grid.partitions);
  }
  return one->device;
}

/// Replaces the call with a conditional on the partition's number.
void pin(hlo::Module& module, hlo::ComputationId owner, Id id, int64_t partition) {
  Instruction call = module.computations[owner][id];
  call.sharding = hlo::kNone;
  hlo::Computation work, idle;
  Appender out(module, module.computations[owner], call.origin);
  const Id operands = out.tuple(call.operands);
  const Id none = out.tuple({});

  Appender worker(module, work, call.origin), idler(module, idle, call.origin);
  call.operands = worker.members(worker.parameter(out.shape(operands)));
  work.root = worker.add(call);
  idler.parameter(out.shape(none));
  idle.root = idler.zeros(call.shape);

  const Shape* number = module.shapes.scalar(ElementType::u32);
  const auto bits = static_cast<uint32_t>(partition);
  const Id chosen = out.constant(number, {reinterpret_cast<const char*>(&bits), sizeof bits});
  const Id is_chosen = out.add({Op::compare,
                                module.shapes.scalar(ElementType::pred),
                                {out.add({Op::partition_id, number}), chosen},
                                {{Attr::direction, {static_cast<int64_t>(hlo::Direction::eq)}}}});
  const auto first = static_cast<hlo::ComputationId>(module.computations.size());
  const Id own =
      out.add({Op::conditional, call.shape, {is_chosen, operands, none}, {}, {first, first + 1}});

  Ints group = counting(module.grid.partitions);
  std::swap(group[0], group[partition]);  // A broadcast is from the first of its group.
  hlo::Attributes from_chosen{{Attr::across_partitions, {1}}};
  hlo::set_groups(from_chosen, {group});
  const auto share = [&](Id x) {
    if (out.shape(x)->is_token()) return x;
    return out.add({Op::collective_broadcast, out.shape(x), {x}, from_chosen});
  };
  const Id shared = leaves(call.shape).empty() ? own : out.map_leaves(own, share);
  module.computations[owner].instructions[id] = {Op::copy, call.shape, {shared},
                                                 {},       {},         call.origin};
  module.computations.push_back(std::move(work));
  module.computations.push_back(std::move(idle));
}

bool is_partitioned_callback(const hlo::Module& module, const Instruction& in) {
  return pinned_partition(module, in) &&
         foreign_target(in) == "xla_ffi_partitioned_python_cpu_callback";
}

Id own_tile(hlo::Module& module, Appender& out, Id whole, const hlo::Sharding& sharding) {
  const hlo::Tiling tiling = tiling_of(sharding);
  if (std::ssize(tiling.members) != module.grid.partitions) return whole;
  Ints dims = out.shape(whole)->dims;
  for (size_t d = 0; d < dims.size(); ++d) dims[d] /= tiling.tiles[d];
  return out.move(hlo::CustomCallKind::shard, tiling, whole,
                  module.shapes.array(out.shape(whole)->element, dims));
}

}  // namespace

void cut_partitioned_callbacks(hlo::Module& module) {
  std::optional<ForeignOperands> guesses;
  for (hlo::Computation& computation : module.computations) {
    // The guesses go by address, so they are all taken before the computation grows.
    std::map<Id, std::vector<GuessedSharding>> calls;
    for (Id id = 0; id < computation.size(); ++id) {
      if (!is_partitioned_callback(module, computation[id])) continue;
      if (!guesses) guesses = propagate_shardings(module).foreign_operands;
      calls[id] = (*guesses)[&computation[id]];
    }
    for (const auto& [id, shardings] : calls) {
      Appender out(module, computation, computation[id].origin);
      Ids operands = computation[id].operands;
      for (size_t i = 0; i < shardings.size(); ++i) {
        if (shardings[i]) operands[i] = own_tile(module, out, operands[i], *shardings[i]);
      }
      computation.instructions[id].operands = std::move(operands);
      computation.instructions[id].sharding = hlo::kNone;
    }
    if (!calls.empty()) restore_order(module, computation);
  }
}

bool calls_beyond_first_partition(const hlo::Module& module) {
  return std::ranges::any_of(module.computations, [&](const hlo::Computation& computation) {
    return std::ranges::any_of(computation.instructions, [&](const Instruction& in) {
      const std::optional<int64_t> partition = pinned_partition(module, in);
      return partition ? *partition != 0 : is_foreign_effect(in);
    });
  });
}

void pin_foreign_calls(hlo::Module& module) {
  const auto count = static_cast<hlo::ComputationId>(module.computations.size());
  for (hlo::ComputationId c = 0; c < count; ++c) {
    const Id size = module.computations[c].size();
    for (Id id = 0; id < size; ++id) {
      const std::optional<int64_t> partition = pinned_partition(module, module.computations[c][id]);
      if (partition) pin(module, c, id, *partition);
    }
    // Each conditional moves to just before the place of its call, so effects keep their order.
    if (module.computations[c].size() > size) restore_order(module, module.computations[c]);
  }
  if (std::ssize(module.computations) > count) order_computations(module, count - 1);
}

}  // namespace hlod::passes
