#include "compiler/ir/partitions.h"

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/groups.h"
#include "compiler/ir/order.h"
#include "compiler/ir/replicas.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

bool may_span_replicas_and_partitions(Op op) {
  return op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter;
}

bool is_own_id(const Instruction& in) {
  return in.op == Op::replica_id || in.op == Op::partition_id;
}

IdKind id_kind(const Instruction& in) { return hlo::id_kind(in.op, in.attributes); }

const Instruction* find_instruction(const Module& module, const auto& matches) {
  for (const Computation& computation : module.computations) {
    const auto found = std::ranges::find_if(computation.instructions, matches);
    if (found != computation.instructions.end()) return &*found;
  }
  return nullptr;
}

/// Frameworks pass the number of partitions beside a module, and not in it. If such a module looks
/// written for several, then taking its partition-id for 0 would be a guess.
void refuse_unknown_partitions(const Module& module) {
  const Instruction* asks =
      find_instruction(module, [](const Instruction& in) { return in.op == Op::partition_id; });
  if (!asks) return;
  const Instruction* spans = find_instruction(module, [](const Instruction& in) {
    const auto names_a_peer = [&](Attr ids) {
      return std::ranges::any_of(in.attributes.list(ids), [](int64_t id) { return id > 0; });
    };
    return (id_kind(in) == IdKind::device || id_kind(in) == IdKind::partition) &&
           (names_a_peer(Attr::group_members) || names_a_peer(Attr::source_targets));
  });
  if (!spans) return;
  refuse(
      "{} asks for its partition and {} spans several devices, but the module does not say how "
      "many partitions it has. Pass it as text, with num_partitions=N on its HloModule line",
      describe(module, *asks), describe(module, *spans));
}

class GridRewriter {
 public:
  GridRewriter(Module& module, Grid grid) : module_(module), grid_(grid) {}

  void rewrite(Computation& computation) {
    const Id original_size = computation.size();
    for (Id id = 0; id < original_size; ++id) {
      if (is_collective(computation[id].op)) renumber(computation.instructions[id]);
      if (is_own_id(computation[id])) derive_from_device(computation, id);
    }
    if (computation.size() == original_size) return;
    const Ints all = counting(computation.size());
    order_instructions(module_, computation, Ids(all.begin(), all.end()));
  }

 private:
  /// The device's number, divided by the number of partitions, is the replica. The remainder is the
  /// partition.
  void derive_from_device(Computation& computation, Id id) {
    const Instruction asked = computation[id];
    const Shape* u32 = module_.shapes.scalar(ElementType::u32);
    if (asked.shape != u32 || !asked.operands.empty()) return;  // The verifier will refuse it.

    const auto partitions = static_cast<uint32_t>(grid_.partitions);
    const Id device = computation.size(), divisor = device + 1;
    computation.instructions.push_back(
        {.op = Op::replica_id, .shape = u32, .origin = asked.origin});
    computation.instructions.push_back(
        {.op = Op::constant,
         .shape = u32,
         .attributes = {{Attr::literal, {std::ssize(module_.literals)}}},
         .origin = asked.origin});
    module_.literals.emplace_back(
        std::string(reinterpret_cast<const char*>(&partitions), sizeof partitions));
    computation.instructions[id].op = asked.op == Op::replica_id ? Op::divide : Op::remainder;
    computation.instructions[id].operands = {device, divisor};
  }

  void renumber(Instruction& collective) const {
    Attributes& attributes = collective.attributes;
    Groups devices;
    const auto add = [&](const Ints& ids) {
      std::ranges::move(devices_for(collective, ids), std::back_inserter(devices));
    };
    if (collective.op == Op::collective_permute) {
      const Ints& pairs = attributes.list(Attr::source_targets);
      for (size_t i = 0; i + 1 < pairs.size(); i += 2) add({pairs[i], pairs[i + 1]});
      Ints ends;
      for (const Ints& pair : devices) ends.insert(ends.end(), pair.begin(), pair.end());
      attributes.set(Attr::source_targets, std::move(ends));
    } else {
      const Groups listed = groups_of(attributes);
      if (listed.empty()) add(counting(id_count(id_kind(collective))));
      for (const Ints& group : listed) add(group);
      set_groups(attributes, devices);
    }
    attributes.set(Attr::across_partitions, {});
    attributes.set(Attr::device_ids, {});
  }

  int64_t id_count(IdKind kind) const {
    if (kind == IdKind::device) return grid_.devices();
    return kind == IdKind::partition ? grid_.partitions : grid_.replicas;
  }

  /// The lists of devices that one list of a collective's ids stands for.
  Groups devices_for(const Instruction& collective, const Ints& ids) const {
    const IdKind kind = id_kind(collective);
    for (const int64_t id : ids) {
      if (id >= 0 && id < id_count(kind)) continue;
      refuse("{}: it names {} {}, but the module has replica_count={} and num_partitions={}",
             describe(module_, collective),
             kind == IdKind::device      ? "device"
             : kind == IdKind::partition ? "partition"
                                         : "replica",
             id, grid_.replicas, grid_.partitions);
    }
    if (kind == IdKind::device) return {ids};

    const int64_t partitions = grid_.partitions;
    Groups lists(kind == IdKind::replica     ? partitions
                 : kind == IdKind::partition ? grid_.replicas
                                             : 1);
    for (const int64_t id : ids) {
      if (kind == IdKind::partition) {
        for (int64_t r = 0; r < grid_.replicas; ++r) lists[r].push_back(r * partitions + id);
        continue;
      }
      for (int64_t p = 0; p < partitions; ++p) {
        lists[kind == IdKind::replica ? p : 0].push_back(id * partitions + p);
      }
    }
    return lists;
  }

  Module& module_;
  const Grid grid_;
};

/// With one partition, a device and a whole replica are both just a replica.
void drop_needless_channels(Module& module) {
  for (Computation& computation : module.computations) {
    for (Instruction& in : computation.instructions) {
      if (!may_span_replicas_and_partitions(in.op)) continue;
      in.attributes.set(Attr::across_partitions, {});
      in.attributes.set(Attr::device_ids, {});
    }
  }
}

}  // namespace

void partitions_to_replicas(Module& module, std::optional<Grid> stated) {
  if (!stated) refuse_unknown_partitions(module);
  if (!stated || stated->partitions <= 1) return drop_needless_channels(module);

  // A module that has yet to be partitioned computes on whole arrays, on any number of devices.
  const Instruction* per_device = find_instruction(
      module, [](const Instruction& in) { return is_collective(in.op) || is_own_id(in); });
  if (!per_device) return;
  if (stated->replicas < 1 || stated->replicas > kMostReplicas / stated->partitions) {
    refuse(
        "the module has replica_count={} and num_partitions={}, but {} can run on only 1 to {} "
        "devices",
        stated->replicas, stated->partitions, describe(module, *per_device), kMostReplicas);
  }
  GridRewriter rewriter(module, *stated);
  for (Computation& computation : module.computations) rewriter.rewrite(computation);
  module.grid = *stated;
}

}  // namespace hlod::hlo
