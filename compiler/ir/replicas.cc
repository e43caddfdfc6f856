#include "compiler/ir/replicas.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace hlod::hlo {
namespace {

/// Returns the size of a collective's groups if its shapes imply one, and otherwise 1.
int64_t group_size(const Computation& computation, const Instruction& in) {
  const bool splits_a_dimension = !in.attributes.list(Attr::dimensions).empty();
  if (in.op == Op::all_to_all && !splits_a_dimension) return std::ssize(in.operands);
  if (in.op != Op::all_gather && in.op != Op::reduce_scatter) return 1;
  const int64_t d = in.attributes.number(Attr::dimensions);
  const auto [part, whole] =
      std::minmax({computation[in.operands[0]].shape->dims[d], leaves(in.shape)[0]->dims[d]});
  return part > 0 ? whole / part : 1;
}

int implied_replicas(const Module& module) {
  int64_t last = 0;
  for (const Computation& computation : module.computations) {
    for (const Instruction& in : computation.instructions) {
      if (in.attributes.number(Attr::across_partitions) != 0) continue;
      last = std::max(last, group_size(computation, in) - 1);
      for (const Attr ids : {Attr::group_members, Attr::source_targets}) {
        for (const int64_t id : in.attributes.list(ids)) last = std::max(last, id);
      }
    }
  }
  if (last >= kMostReplicas) {
    refuse("the collectives involve replica {}, and there can be at most {}", last, kMostReplicas);
  }
  return static_cast<int>(last) + 1;
}

}  // namespace

int replicas_for(const Module& module, int asked) {
  const Grid& grid = module.grid;
  if (grid.partitions == 1) return asked != 0 ? asked : implied_replicas(module);
  if (asked != 0 && asked != grid.devices()) {
    refuse(
        "the module is for {} of {} partitions. Each partition runs as a replica, so compile it "
        "for {} replicas, not {}",
        count_of(grid.replicas, "replica"), grid.partitions, grid.devices(), asked);
  }
  return static_cast<int>(grid.devices());
}

}  // namespace hlod::hlo
