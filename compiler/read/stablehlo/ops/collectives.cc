// Ops that communicate between replicas or partitions.

#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/groups.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// The groups are those devices of a mesh that differ only along the listed axes.
hlo::Groups read_mesh_groups(const OpImport& in, const AttributeReader& groups) {
  using Kind = mlir::Attribute::Kind;
  const mlir::Attribute& reference = groups.attribute("mesh");
  const AttributeReader mesh(
      reference.kind == Kind::string
          ? AttributeReader(in.importer().symbol(reference.text).attributes).dictionary("mesh")
          : groups.dictionary("mesh"));
  const auto axes = mesh.attribute("axes", Kind::array).items;
  if (axes.size() > hlo::kMaxRank) refuse("the mesh has more than {} axes", hlo::kMaxRank);
  hlo::MeshGroups result{.devices = mesh.integers("device_ids")};
  std::vector<std::string_view> names;
  for (const mlir::Attribute* axis : axes) {
    names.push_back(AttributeReader(axis->entries).text("name"));
    result.axes.push_back(AttributeReader(axis->entries).integer("size"));
  }
  for (const mlir::Attribute* each : groups.attribute("axes", Kind::array).items) {
    const AttributeReader axis(each->entries);
    const std::string_view name = each->kind == Kind::string ? each->text : axis.text("name");
    result.spans.push_back(
        {std::ranges::find(names, name) - names.begin(), axis.integer("pre_size", 1)});
    if (axis.find("size")) result.spans.back().size = axis.integer("size");
  }
  return result.groups();
}

hlo::Groups read_groups(const OpImport& in) {
  const mlir::Attribute* table = in.find("replica_groups");
  if (!table) return {};
  if (table->kind == mlir::Attribute::Kind::dictionary) {
    return read_mesh_groups(in, AttributeReader(table->entries));
  }
  const Ints ids = in.integers("replica_groups");
  if (ids.empty()) return {};
  if (table->kind != mlir::Attribute::Kind::dense || table->type->dims.size() != 2) {
    refuse("replica_groups should be a tensor of rank 2");
  }
  hlo::Groups groups;
  for (auto row = ids.begin(); row != ids.end(); row += table->type->dims[1]) {
    std::erase(groups.emplace_back(row, row + table->type->dims[1]), -1);  // It pads short groups.
  }
  return groups;
}

bool has_channel(const OpImport& in) { return in.integer("channel_id", 0) > 0; }

/// Reads the row's fields and the groups. A channel means that the op spans partitions, and so
/// changes what the ids in the groups name: see docs/devices.md.
Attributes read_collective(const OpImport& in) {
  Attributes attributes = read_fields(in);
  hlo::set_groups(attributes, read_groups(in));
  if (has_channel(in)) attributes.set(Attr::across_partitions, {1});
  return attributes;
}

/// Each operand is exchanged on its own, so that each may have its own type.
Ids import_each(OpImport& in) {
  if (in.flag("has_dynamic_root")) return unsupported_at_run_time(in, "a root");
  const Attributes attributes = read_collective(in);
  Ids results;
  for (const Id x : in.operands()) {
    results.push_back(
        in.add(in.row().op, in.result_shape(static_cast<int>(results.size())), {x}, attributes));
  }
  return results;
}

Ids reduce_across(OpImport& in, Op op, Attributes attributes) {
  Body body = in.importer().region(in.region(0), in.origin());
  if (body.arguments.empty()) refuse("its region should take two arguments");
  const ElementType element = body.computation[body.arguments[0]].shape->element;
  Ids operands = in.operands();
  for (Id& x : operands) x = promote(in, x, element);
  return in.results(in.add(op, in.result_shape(), std::move(operands), std::move(attributes),
                           {close_alone(in, std::move(body))}));
}

Ids import_reduce_across(OpImport& in) {
  return reduce_across(in, in.row().op, read_collective(in));
}

/// Only the first of each group keeps the result. A permute to itself gives the others zeros.
Ids import_collective_reduce(OpImport& in) {
  if (in.flag("has_dynamic_root")) return unsupported_at_run_time(in, "a root");
  Attributes to_all = read_collective(in);
  Attributes to_roots;
  if (has_channel(in)) {
    // The groups name partitions, which are the devices of a module with one replica.
    if (AttributeReader(in.importer().module().attributes).integer("mhlo.num_replicas", 1) != 1) {
      return in.unsupported(
          "op 'stablehlo.collective_reduce' across the partitions of several replicas");
    }
    to_all.set(Attr::device_ids, {1});
    to_roots.set(Attr::across_partitions, {1});
  }
  Ints pairs;
  for (const Ints& group : hlo::groups_of(to_all))
    pairs.insert(pairs.end(), 2, group.empty() ? 0 : group[0]);
  to_roots.set(Attr::source_targets, pairs.empty() ? Ints{0, 0} : pairs);
  Ids results = reduce_across(in, Op::all_reduce, std::move(to_all));
  for (Id& x : results) x = in.add(Op::collective_permute, &in.shape(x), {x}, to_roots);
  return results;
}

Ids import_cross_replica_sum(OpImport& in) {
  const ComputationId reducer = adder(in, in.array_shape(in.operand(0)).element);
  return {in.add(Op::all_reduce, in.result_shape(), in.operands(), read_collective(in), {reducer})};
}

/// HLO's all-to-all joins the parts along the dimension that it split. They then move to `joined`.
Id exchange_parts(OpImport& in, Id x, int64_t count, const Attributes& attributes) {
  const Shape& shape = in.array_shape(x);
  const int64_t split = in.integer("split_dimension"), joined = in.integer("concat_dimension");
  if (std::min(split, joined) < 0 || std::max(split, joined) >= shape.rank()) {
    refuse("split_dimension or concat_dimension is out of range");
  }
  if (shape.dims[split] % count != 0) refuse("split_count must divide the dimension that is split");
  x = in.add(Op::all_to_all, &shape, {x}, attributes);
  if (split == joined) return x;

  Ints dims = shape.dims;
  dims[split] /= count;
  Ints parts = dims;
  parts.insert(parts.begin() + split, count);
  Ints order = other_dims(shape.rank() + 1, Ints{split});
  order.insert(order.begin() + joined, split);
  dims[joined] *= count;
  return in.reshape(in.transpose(in.reshape(x, parts), std::move(order)), dims);
}

Ids import_all_to_all(OpImport& in) {
  Attributes attributes = read_collective(in);
  if (!in.find("split_dimension")) {  // In MHLO's tuple form, each operand goes to one replica.
    return in.members(
        in.add(Op::all_to_all, in.tuple_shape(in.operands()), in.operands(), attributes));
  }
  const int64_t count = in.integer("split_count");
  if (count < 1 || count > hlo::kMaxGroupMembers) refuse("split_count is out of range");
  if (attributes.list(Attr::group_sizes).empty()) hlo::set_groups(attributes, {counting(count)});
  if (attributes.number(Attr::group_sizes) != count)
    refuse("split_count must be the size of a group");
  attributes.set(Attr::dimensions, {in.integer("split_dimension")});
  Ids results = in.operands();
  for (Id& x : results) x = exchange_parts(in, x, count, attributes);
  return results;
}

Ids import_permute(OpImport& in) {
  if (in.integers("source_target_pairs").size() % 2 != 0)
    refuse("source_target_pairs should hold pairs");
  return import_each(in);
}

}  // namespace

std::span<const Row> collective_rows() {
  using enum Field::Form;
  constexpr Field kGlobalIds = {"use_global_device_ids", Attr::device_ids, optional};
  // clang-format off
  static const Row rows[] = {
      {"stablehlo.all_reduce",           import_reduce_across, Op::all_reduce, {kGlobalIds}},
      {"stablehlo.reduce_scatter",       import_reduce_across, Op::reduce_scatter, {
          kGlobalIds, {"scatter_dimension", Attr::dimensions, number}}},
      {"stablehlo.all_gather",           import_each, Op::all_gather, {
          kGlobalIds, {"all_gather_dim", Attr::dimensions, number}}},
      {"stablehlo.collective_broadcast", import_each, Op::collective_broadcast},
      {"stablehlo.collective_permute",   import_permute, Op::collective_permute, {
          {"source_target_pairs", Attr::source_targets}}},
      {"stablehlo.all_to_all",           import_all_to_all},
      {"stablehlo.collective_reduce",    import_collective_reduce},
      {"stablehlo.cross-replica-sum",    import_cross_replica_sum},
      {"stablehlo.replica_id",           import_directly, Op::replica_id},
      {"stablehlo.partition_id",         import_directly, Op::partition_id},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
