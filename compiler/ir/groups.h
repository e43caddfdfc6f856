// The groups of replicas that take part in a collective. Modules write them as lists, as formulas
// or as axes of a mesh, and the readers turn each form into plain lists.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/attributes.h"
#include "compiler/ir/ops.h"

namespace hlod::hlo {

using Groups = std::vector<Ints>;

/// Lays out 0, 1, 2... as an array of `dims`, transposes it by `order`, and returns its elements in
/// row-major order. An empty `order` transposes nothing.
Ints transposed_iota(IntSpan dims, IntSpan order);

/// Cuts `members` into `count` groups of `size`.
Groups equal_groups(int64_t count, int64_t size, IntSpan members);

/// Groups that are given as axes of a mesh of devices. The devices of one group differ only in
/// their positions along the chosen spans.
struct MeshGroups {
  /// An axis, or one factor of it. It has `size` positions, and the factors before it have
  /// `before`.
  struct Span {
    int64_t axis = 0;
    int64_t before = 1;
    std::optional<int64_t> size;  ///< Empty if the span is the whole axis.
  };

  Ints axes;
  Ints devices;  ///< In row-major order. If empty, they count from 0.
  std::vector<Span> spans;

  Groups groups() const;
};

void set_groups(Attributes& attributes, const Groups& groups);
Groups groups_of(const Attributes& attributes);

bool is_collective(Op op);

/// What the ids in a collective's groups or pairs name. That depends on its op and attributes:
///
///     op                           attributes             an id names
///     any                          no channel             a replica, in each partition in turn
///     all-to-all, collective-...   a channel              a partition, in each replica in turn
///     all-reduce, all-gather,      a channel              a replica with all its partitions
///     reduce-scatter               use_global_device_ids  a device
enum class IdKind { replica, partition, whole_replica, device };
IdKind id_kind(Op op, const Attributes& attributes);

}  // namespace hlod::hlo
