#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/attributes.h"
#include "compiler/ir/ops.h"

// The ways in which modules spell a collective's groups. All become plain lists.
namespace hlod::hlo {

using Groups = std::vector<Ints>;

/// 0, 1, 2... laid out in `dims`, transposed, and read in row-major order.
/// An empty `order` transposes nothing.
Ints transposed_iota(IntSpan dims, IntSpan order);

/// Cuts `members` into `count` groups of `size`.
Groups equal_groups(int64_t count, int64_t size, IntSpan members);

/// Devices on a grid. A group is those that differ only along the chosen spans.
struct MeshGroups {
  /// A factor of an axis: `size` positions, after factors that multiply to `before`.
  struct Span {
    int64_t axis = 0;
    int64_t before = 1;
    std::optional<int64_t> size;  ///< Nothing for the whole axis.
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
