#include "compiler/ir/partitions.h"

#include <algorithm>

#include "support/error.h"

namespace hlod::hlo {
namespace {

/// Frameworks pass the number of partitions beside a module, and not in it. If such a module looks
/// written for several, then taking its partition-id for 0 would be a guess.
void refuse_unknown_partitions(const Module& module) {
  const Instruction* asks = nullptr;
  const Instruction* spans = nullptr;
  for (const Computation& computation : module.computations) {
    for (const Instruction& in : computation.instructions) {
      if (!asks && in.op == Op::partition_id) asks = &in;
      if (spans || !is_collective(in.op)) continue;
      const auto names_a_peer = [&](Attr ids) {
        return std::ranges::any_of(in.attributes.list(ids), [](int64_t id) { return id > 0; });
      };
      const IdKind kind = id_kind(in.op, in.attributes);
      if ((kind == IdKind::device || kind == IdKind::partition) &&
          (names_a_peer(Attr::group_members) || names_a_peer(Attr::source_targets))) {
        spans = &in;
      }
    }
  }
  if (!asks || !spans) return;
  refuse(
      "{} asks for its partition and {} spans several devices, but the module does not say how "
      "many partitions it has. Pass it as text, with num_partitions=N on its HloModule line",
      describe(module, *asks), describe(module, *spans));
}

/// With one partition, a device and a whole replica are both just a replica.
void drop_needless_channels(Module& module) {
  for (Computation& computation : module.computations) {
    for (Instruction& in : computation.instructions) {
      if (!is_collective(in.op) || id_kind(in.op, in.attributes) == IdKind::partition) continue;
      in.attributes.set(Attr::across_partitions, {});
      in.attributes.set(Attr::device_ids, {});
    }
  }
}

}  // namespace

void partitions_to_replicas(Module& module, std::optional<Grid> stated) {
  if (!stated) refuse_unknown_partitions(module);
  if (stated && stated->partitions > 1) {
    module.grid = *stated;
  } else {
    drop_needless_channels(module);
  }
}

}  // namespace hlod::hlo
