#include "compiler/ir/sharding.h"

#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/replicas.h"
#include "compiler/ir/spelling.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

constexpr std::pair<std::string_view, Edge> kEdges[] = {
    {"xla.sdy.GlobalToLocalShape", Edge::enter},
    {"xla.sdy.LocalToGlobalShape", Edge::leave},
    {"SPMDFullToShardShape", Edge::enter},
    {"SPMDShardToFullShape", Edge::leave},
};

void collect_leaves_and_tokens(const Shape* shape, std::vector<const Shape*>& found) {
  if (!shape->is_tuple()) found.push_back(shape);
  for (const Shape* member : shape->members) collect_leaves_and_tokens(member, found);
}

}  // namespace

Mesh::Mesh(std::vector<Axis> given_axes, Ints given_devices)
    : axes(std::move(given_axes)), devices(std::move(given_devices)) {
  if (axes.size() > kMaxRank) refuse("its mesh has more than {} axes", kMaxRank);
  int64_t count = 1;
  for (const Axis& axis : axes) {
    if (axis.size < 1 || axis.size > kMostReplicas / count) {
      refuse("a mesh must have 1 to {} devices", kMostReplicas);
    }
    count *= axis.size;
  }
  const Ints all = counting(count);
  if (devices.empty()) devices = all;
  if (!std::ranges::is_permutation(all, devices)) {
    refuse("it must name each of the devices 0 to {} once", count - 1);
  }
}

Sharding Sharding::from_tiles(IntSpan tiles, Ints devices, std::span<const Kind> subgroups) {
  if (subgroups.size() > tiles.size()) refuse("it has more subgroups than counts of tiles");
  std::vector<Mesh::Axis> axes;
  for (const int64_t count : tiles) axes.push_back({.size = count});
  Sharding sharding{Kind::on_mesh, std::make_shared<Mesh>(std::move(axes), std::move(devices))};
  const int64_t rank = std::ssize(tiles) - std::ssize(subgroups);
  for (int64_t axis = 0; axis < std::ssize(tiles); ++axis) {
    if (axis < rank) {
      sharding.dims.push_back({.axes = {{axis}}});
    } else if (subgroups[axis - rank] == Kind::manual) {
      sharding.manual_axes.push_back(axis);
    } else if (subgroups[axis - rank] == Kind::unreduced) {
      sharding.unreduced.push_back({axis});
    } else if (subgroups[axis - rank] != Kind::replicated) {
      refuse("it has a subgroup that is not replicated, manual or unreduced");
    }
  }
  return sharding;
}

Ints Sharding::tiles() const {
  Ints counts;
  for (const Dimension& dim : dims) {
    int64_t& count = counts.emplace_back(1);
    for (const AxisRef& ref : dim.axes) count *= ref.size.value_or(mesh->axes[ref.axis].size);
  }
  return counts;
}

std::vector<const Shape*> leaves_and_tokens(const Shape* shape) {
  std::vector<const Shape*> found;
  collect_leaves_and_tokens(shape, found);
  return found;
}

Edge edge_of(const Instruction& instruction) {
  if (instruction.op != Op::custom_call) return Edge::none;
  for (const auto& [name, edge] : kEdges) {
    if (name == custom_call_of(instruction).name) return edge;
  }
  return Edge::none;
}

int64_t edge_target(Edge edge) {
  const auto* row = std::ranges::find(kEdges, edge, [](const auto& each) { return each.second; });
  return word_value(Attr::target, row->first).value();
}

}  // namespace hlod::hlo
