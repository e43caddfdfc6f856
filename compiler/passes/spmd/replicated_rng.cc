// Makes the partitions agree on the numbers that a stateful `rng` draws outside manual regions.

#include <algorithm>

#include "compiler/passes/spmd/appender.h"
#include "compiler/passes/spmd/partition.h"

namespace hlod::passes {
namespace {

/// Marks the instructions that lie in a manual region, which are those after an edge that enters
/// one or before an edge that leaves one. A region that gives no array may have no edge at all, so
/// a call that gives none is marked too.
std::vector<bool> find_manual(const hlo::Computation& computation) {
  std::vector<bool> entered(computation.size()), leaving(computation.size());
  for (Id id = 0; id < computation.size(); ++id) {
    const Instruction& in = computation[id];
    entered[id] = edge_of(in) == hlo::Edge::none
                      ? std::ranges::any_of(in.operands, [&](Id x) -> bool { return entered[x]; })
                      : edge_of(in) == hlo::Edge::enter;
  }
  std::vector<bool> manual(computation.size());
  for (Id id = computation.size(); id-- > 0;) {
    const Instruction& in = computation[id];
    if (edge_of(in) == hlo::Edge::none ? leaving[id] : edge_of(in) == hlo::Edge::leave) {
      for (const Id operand : in.operands) leaving[operand] = true;
    }
    manual[id] = entered[id] || leaving[id] || (in.op == Op::call && leaves(in.shape).empty());
  }
  return manual;
}

bool draws_numbers(const Instruction& in) { return in.op == Op::rng || in.op == Op::rng_state; }

/// A broadcast does not count, since a whole-array program uses one to share a callback's results.
bool is_for_one_device(const Instruction& in) {
  return in.op == Op::replica_id || in.op == Op::partition_id ||
         (is_collective(in.op) && in.op != Op::collective_broadcast);
}

/// Lists, for each computation, the draws that every partition reaches together. It lists none if
/// the module is written for one device even outside its manual regions.
std::vector<Ids> find_replicated_draws(const hlo::Module& module) {
  std::vector<Ids> draws(module.computations.size());
  std::vector<bool> is_per_device(module.computations.size());
  for (size_t c = module.computations.size(); c-- > 0;) {  // Callers come after their callees.
    const hlo::Computation& computation = module.computations[c];
    const std::vector<bool> manual = find_manual(computation);
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& in = computation[id];
      const bool is_replicated = !is_per_device[c] && !manual[id];
      if (is_replicated && is_for_one_device(in)) return {};
      if (is_replicated && draws_numbers(in)) draws[c].push_back(id);
      // The scalar function of a map or a reduction cannot hold a collective.
      const bool is_control_flow =
          in.op == Op::call || in.op == Op::while_loop || in.op == Op::conditional;
      if (is_replicated && is_control_flow) continue;
      for (const hlo::ComputationId callee : in.calls) is_per_device[callee] = true;
    }
  }
  return draws;
}

}  // namespace

void share_replicated_rng(hlo::Module& module) {
  const std::vector<Ids> draws = find_replicated_draws(module);
  for (size_t c = 0; c < draws.size(); ++c) {
    hlo::Computation& computation = module.computations[c];
    for (const Id id : draws[c]) {
      const Instruction draw = computation[id];
      const Id own = Appender(module, computation, draw.origin).add(draw);
      computation.instructions[id] = {Op::collective_broadcast,         draw.shape, {own},
                                      {{Attr::across_partitions, {1}}}, {},         draw.origin};
    }
    if (!draws[c].empty()) restore_order(module, computation);
  }
}

}  // namespace hlod::passes
