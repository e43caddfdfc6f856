// Shardings: how a module wants its arrays divided among its partitions.
//
// Frameworks write them in two ways. Shardy names the axes of a mesh that cut each dimension. XLA's
// older form lists the device of each tile, which is the special case of a mesh that has one axis
// for each dimension. So the IR holds both in Shardy's terms. docs/devices.md explains the words.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/groups.h"
#include "compiler/ir/shape.h"

namespace hlod::hlo {

/// A module's partitions, arranged on a grid.
struct Mesh {
  struct Axis {
    std::string name;  ///< Empty in a mesh that was made from a list of tiles.
    int64_t size = 1;
  };

  /// Refuses sizes that are not positive or make too many devices, and a list that does not hold
  /// each of 0, 1, 2... once. An empty list stands for that sequence.
  Mesh(std::vector<Axis> axes, Ints devices);

  std::vector<Axis> axes;
  Ints devices;  ///< The partition at each point of the grid, in row-major order.
};

/// An axis of a mesh, or one factor of it.
using AxisRef = MeshGroups::Span;

/// How one array is divided.
struct Sharding {
  enum class Kind : uint8_t {
    unknown,     ///< The module leaves the choice to the compiler.
    replicated,  ///< Every partition holds the whole array.
    on_mesh,     ///< The fields below say how it is cut. Along all other axes, it is replicated.
    manual,      ///< Every partition has a value of its own.
    one_device,  ///< One partition holds it.
    unreduced,   ///< Every partition holds a term, and the array is their sum.
    unreadable,  ///< hlod does not know this form. That is an error only where it matters.
  };

  struct Dimension {
    std::vector<AxisRef> axes;  ///< Those that cut it, from major to minor.
    bool is_open = false;       ///< The compiler may cut it along further axes.
  };

  /// XLA's form. `tiles` has a count for each dimension of the array, and then one for each of
  /// `subgroups`, which say how the devices that share a tile relate.
  static Sharding from_tiles(IntSpan tiles, Ints devices, std::span<const Kind> subgroups);

  /// The number of tiles along each dimension.
  Ints tiles() const;

  Kind kind = Kind::unknown;
  std::shared_ptr<const Mesh> mesh;
  std::vector<Dimension> dims;
  std::vector<AxisRef> unreduced;  ///< Along these, partitions hold terms of a sum.
  /// The axes along which the program is written for one device. On the edge of a manual region,
  /// these include the axes that become manual there, and only they change the array's shape.
  Ints manual_axes;
  std::string problem;           ///< Why it is unreadable.
  int64_t device = 0;            ///< The partition that holds it, if only one does.
  std::optional<int64_t> group;  ///< The arrays that name one group are to be cut alike.
};

/// The shardings of a value: one for each of its arrays and tokens, or a single one for them all.
using Shardings = std::vector<Sharding>;

/// The arrays and tokens in a shape, depth first.
std::vector<const Shape*> leaves_and_tokens(const Shape* shape);

/// Which device holds which tile of an array. By default, every device holds the whole array.
struct Tiling {
  Ints tiles;  ///< How many lie along each dimension.
  /// Every device, group after group. A group holds the array once, its tiles in row-major order.
  Ints members;
  int64_t terms = 1;  ///< If the array is unreduced, this many members in a row share each tile.
};

struct Instruction;

/// A manual region, such as the body of a shard_map, is written for one device. Each array enters
/// and leaves it through a custom call, its edge, whose sharding is that of the array outside.
enum class Edge : uint8_t { none, enter, leave };
Edge edge_of(const Instruction& instruction);
/// Attr::target for an edge.
int64_t edge_target(Edge edge);

}  // namespace hlod::hlo
