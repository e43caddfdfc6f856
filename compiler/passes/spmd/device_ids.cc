// Renumbers replicas and partitions as devices, each of which the runtime runs as one replica.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/order.h"
#include "compiler/passes/builder.h"
#include "compiler/passes/spmd/partition.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

using hlo::Groups;
using hlo::IdKind;

class DeviceNumbering {
 public:
  explicit DeviceNumbering(hlo::Module& module) : module_(module), grid_(module.grid) {}

  void rewrite(hlo::Computation& computation) {
    const Id size = computation.size();
    for (Id id = 0; id < size; ++id) {
      const Op op = computation[id].op;
      if (hlo::is_collective(op)) renumber(computation.instructions[id]);
      if (op == Op::replica_id || op == Op::partition_id) derive_from_device(computation, id);
    }
    if (computation.size() == size) return;
    const Ints all = counting(computation.size());
    order_instructions(module_, computation, Ids(all.begin(), all.end()));
  }

 private:
  /// The device's number, divided by the number of partitions, is the replica. The remainder is the
  /// partition.
  void derive_from_device(hlo::Computation& computation, Id id) {
    const Instruction asked = computation[id];
    if (asked.op == Op::partition_id && grid_.replicas == 1) {
      computation.instructions[id].op = Op::replica_id;
      return;
    }
    const auto partitions = static_cast<uint32_t>(grid_.partitions);
    const int64_t literal = std::ssize(module_.literals);
    module_.literals.emplace_back(std::string(reinterpret_cast<const char*>(&partitions), 4));
    const Id device = computation.size(), divisor = device + 1;
    computation.instructions.push_back({Op::replica_id, asked.shape, {}, {}, {}, asked.origin});
    computation.instructions.push_back(
        {Op::constant, asked.shape, {}, {{Attr::literal, {literal}}}, {}, asked.origin});
    computation.instructions[id].op = asked.op == Op::replica_id ? Op::divide : Op::remainder;
    computation.instructions[id].operands = {device, divisor};
  }

  void renumber(Instruction& collective) const {
    hlo::Attributes& attributes = collective.attributes;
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
      if (listed.empty()) add(counting(id_count(id_kind(collective.op, collective.attributes))));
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
    const IdKind kind = id_kind(collective.op, collective.attributes);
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

  hlo::Module& module_;
  const hlo::Grid grid_;
};

}  // namespace

void number_devices(hlo::Module& module) {
  DeviceNumbering numbering(module);
  for (hlo::Computation& computation : module.computations) numbering.rewrite(computation);
}

}  // namespace hlod::passes
