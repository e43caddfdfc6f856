#include "compiler/read/shardy.h"

#include <algorithm>

#include "compiler/read/mlir/text/reader.h"

namespace hlod::hlo {
namespace {

using AttributeKind = mlir::Attribute::Kind;

/// The frontend attributes that hold shardings. The last two are those of edges.
constexpr std::string_view kShardyKeys[] = {"xla.sdy.sharding", "xla.sdy.in_shardings",
                                            "xla.sdy.out_shardings"};

const mlir::Attribute& sdy_field(const mlir::Attribute& record, std::string_view name) {
  const mlir::Attribute* value = mlir::find(record.entries, name);
  if (!value) refuse("expected an attribute of Shardy's with the field '{}'", name);
  return *value;
}

std::span<const mlir::Attribute* const> sdy_items(const mlir::Attribute& list) {
  if (list.kind != AttributeKind::array) refuse("expected a list in an attribute of Shardy's");
  return list.items;
}

Sharding convert_mesh(const mlir::Attribute& mesh) {
  std::vector<Mesh::Axis> axes;
  for (const mlir::Attribute* axis : sdy_items(sdy_field(mesh, "axes"))) {
    axes.push_back({std::string(sdy_field(*axis, "name").text), sdy_field(*axis, "size").integer});
  }
  const mlir::Attribute* ids = mlir::find(mesh.entries, "device_ids");
  std::optional<Ints> devices = ids ? mlir::as_integers(*ids) : Ints();
  if (!devices) refuse("a mesh's device_ids must be integers");
  if (axes.empty() && devices->size() == 1) {
    return {.kind = Sharding::Kind::one_device, .device = devices->front()};
  }
  return {Sharding::Kind::on_mesh, std::make_shared<Mesh>(std::move(axes), std::move(*devices))};
}

int64_t axis_named(const Mesh& mesh, std::string_view name) {
  const auto axis = std::ranges::find(mesh.axes, name, &Mesh::Axis::name);
  if (axis == mesh.axes.end()) refuse("its mesh has no axis {}", in_quotes(name));
  return axis - mesh.axes.begin();
}

AxisRef convert_axis(const Mesh& mesh, const mlir::Attribute& axis) {
  AxisRef ref{axis_named(mesh, sdy_field(axis, "name").text)};
  if (const mlir::Attribute* size = mlir::find(axis.entries, "size")) {
    ref.before = sdy_field(axis, "pre_size").integer;
    ref.size = size->integer;
  }
  return ref;
}

}  // namespace

void ShardyReader::add_mesh(std::string_view name, const mlir::Attribute& mesh) try {
  meshes_.emplace(name, convert_mesh(mesh));
} catch (const Error& error) {
  mesh_problem_ = error.what();
}

void ShardyReader::add_meshes(const FrontendAttributes& attributes) try {
  const auto text = attributes.find("xla.sdy.meshes");
  if (text == attributes.end()) return;
  mlir::Context context;
  for (const auto& [name, mesh] : mlir::read_attribute(text->second, context).entries) {
    add_mesh(name, *mesh);
  }
} catch (const Error& error) {
  mesh_problem_ = error.what();
}

ShardingId ShardyReader::read(const mlir::Attribute& shardings,
                              const mlir::Attribute* manual_axes) {
  return builder_.add_shardings([&] { return convert_all(shardings, manual_axes); });
}

ShardingId ShardyReader::read(const FrontendAttributes& attributes) {
  for (const std::string_view key : kShardyKeys) {
    const auto text = attributes.find(key);
    if (text == attributes.end()) continue;
    return builder_.add_shardings([&] {
      mlir::Context context;
      const auto manual = attributes.find("xla.sdy.manual_axes");
      return convert_all(
          mlir::read_attribute(text->second, context),
          manual == attributes.end() ? nullptr : &mlir::read_attribute(manual->second, context));
    });
  }
  return kNone;
}

Shardings ShardyReader::convert_all(const mlir::Attribute& shardings,
                                    const mlir::Attribute* manual_axes) const {
  if (shardings.kind != AttributeKind::array) return {convert(shardings, manual_axes)};
  Shardings all;
  for (const mlir::Attribute* each : shardings.items) all.push_back(convert(*each, manual_axes));
  return all;
}

Sharding ShardyReader::convert(const mlir::Attribute& sharding,
                               const mlir::Attribute* manual_axes) const {
  Sharding result = mesh_for(sdy_field(sharding, "mesh"));
  if (result.kind == Sharding::Kind::one_device) return result;

  int64_t tiles = 1;
  for (const mlir::Attribute* dimension : sdy_items(sdy_field(sharding, "dimensions"))) {
    Sharding::Dimension& dim = result.dims.emplace_back();
    dim.is_open = sdy_field(*dimension, "is_closed").integer == 0;
    for (const mlir::Attribute* axis : sdy_items(sdy_field(*dimension, "axes"))) {
      const AxisRef& ref = dim.axes.emplace_back(convert_axis(*result.mesh, *axis));
      const int64_t size = ref.size.value_or(result.mesh->axes[ref.axis].size);
      if (size < 1 || size > std::ssize(result.mesh->devices) / tiles) {
        refuse("it makes more tiles than its mesh has devices");
      }
      tiles *= size;
    }
  }
  if (const mlir::Attribute* unreduced = mlir::find(sharding.entries, "unreduced")) {
    const mlir::Attribute* op = mlir::find(sharding.entries, "reduction_op");
    if (op && (op->integer != 0 || !op->text.empty())) refuse("it is unreduced, but not a sum");
    for (const mlir::Attribute* axis : sdy_items(*unreduced)) {
      result.unreduced.push_back(convert_axis(*result.mesh, *axis));
    }
  }
  if (!manual_axes) return result;
  for (const mlir::Attribute* name : sdy_items(*manual_axes)) {
    result.manual_axes.push_back(axis_named(*result.mesh, name->text));
    if (result.manual_axes.size() > result.mesh->axes.size()) refuse("a manual axis is repeated");
  }
  return result;
}

Sharding ShardyReader::mesh_for(const mlir::Attribute& reference) const {
  if (reference.kind != AttributeKind::string) return convert_mesh(reference);
  const auto named = meshes_.find(reference.text);
  if (named != meshes_.end()) return named->second;
  refuse("there is no mesh {}{}{}", in_quotes(reference.text), mesh_problem_.empty() ? "" : ": ",
         mesh_problem_);
}

}  // namespace hlod::hlo
