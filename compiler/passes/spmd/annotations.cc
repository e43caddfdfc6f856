#include "compiler/passes/spmd/annotations.h"

#include "compiler/ir/dim_lists.h"
#include "support/error.h"

namespace hlod::spmd {

using hlo::Sharding;

std::vector<const Sharding*> shardings_at(const hlo::Module& module, hlo::ShardingId id,
                                          const hlo::Instruction& owner, size_t count) {
  static const hlo::Shardings none(1);
  const hlo::Shardings& given = id == hlo::kNone || count == 0 ? none : module.shardings[id];
  if (given.size() != 1 && given.size() != count) {
    refuse("{}: it has {} shardings for {} arrays and tokens", describe(module, owner),
           given.size(), count);
  }
  std::vector<const Sharding*> each;
  for (size_t i = 0; i < count; ++i) each.push_back(&given[given.size() == 1 ? 0 : i]);
  return each;
}

Annotation read_annotation(AxisTable& axes, const Sharding& sharding, const hlo::Shape& shape) {
  Annotation read{Placement::replicated(shape), std::vector<bool>(shape.rank())};
  if (shape.is_token()) return read;
  switch (sharding.kind) {
    case Sharding::Kind::unknown: read.is_open.flip(); return read;
    case Sharding::Kind::replicated: return read;
    case Sharding::Kind::unreduced: read.placement.unreduced = {AxisTable::kDistinct}; return read;
    case Sharding::Kind::unreadable: refuse("{}", sharding.problem);
    case Sharding::Kind::manual:
    case Sharding::Kind::one_device: refuse("it is neither tiled nor replicated");
    case Sharding::Kind::on_mesh: break;
  }
  if (std::ssize(sharding.dims) != shape.rank()) {
    if (product(sharding.tiles()) == 1 && sharding.unreduced.empty()) return read;
    refuse("it is of rank {}, but the array is {}", sharding.dims.size(), to_string(shape));
  }
  const auto split = [&](const std::vector<hlo::AxisRef>& refs) {
    Axes all;
    for (const hlo::AxisRef& ref : refs) all = joined({all, axes.split(*sharding.mesh, ref)});
    return all;
  };
  for (int d = 0; d < shape.rank(); ++d) {
    read.placement.dims[d] = split(sharding.dims[d].axes);
    read.is_open[d] = sharding.dims[d].is_open;
  }
  read.placement.unreduced = united(split(sharding.unreduced), {});
  if (!axes.are_independent(read.placement.axes())) refuse("it uses an axis twice");
  return read;
}

Axis manual_axis(AxisTable& axes, const Sharding& sharding) {
  if (sharding.kind == Sharding::Kind::manual) return AxisTable::kDistinct;
  Axes all;
  for (const int64_t axis : sharding.manual_axes) {
    all = joined({all, axes.split(*sharding.mesh, {axis})});
  }
  return axes.merge(all);
}

hlo::Tiling tiling_of(const AxisTable& axes, const Placement& placement) {
  if (placement.axes().empty()) return {};
  hlo::Tiling tiling{.terms = axes.count(placement.unreduced)};
  Axes along;
  for (const Axes& dim : placement.dims) {
    tiling.tiles.push_back(axes.count(dim));
    along = joined({along, dim});
  }
  for (const Ints& group : axes.groups(joined({along, placement.unreduced}), {})) {
    tiling.members.insert(tiling.members.end(), group.begin(), group.end());
  }
  return tiling;
}

}  // namespace hlod::spmd
