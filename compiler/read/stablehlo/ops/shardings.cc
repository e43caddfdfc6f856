// Imports what a module says about its partitions and its caller: shardings in Shardy's and XLA's
// forms, Shardy's ops, and donations. With one partition, no sharding is read.

#include "compiler/read/stablehlo/ops/shardings.h"

#include "compiler/read/hlo_proto/annotation_fields.h"
#include "compiler/read/hlo_text/annotation_syntax.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// Older releases of jaxlib write Shardy's annotations as they do in HLO.
hlo::FrontendAttributes frontend_attributes(mlir::NamedAttributes attributes) {
  hlo::FrontendAttributes texts;
  if (const mlir::Attribute* all = mlir::find(attributes, "mhlo.frontend_attributes")) {
    for (const auto& [name, value] : all->entries) texts.emplace(name, value->text);
  }
  return texts;
}

/// Reads the shardings among the attributes of an op, an argument or a result.
hlo::ShardingId sharding_among(Importer& importer, mlir::NamedAttributes attributes) {
  if (const mlir::Attribute* own = mlir::find(attributes, "sdy.sharding")) {
    return importer.shardy().read(*own);
  }
  const hlo::ShardingId carried = importer.shardy().read(frontend_attributes(attributes));
  const mlir::Attribute* text = mlir::find(attributes, "mhlo.sharding");
  if (carried != hlo::kNone || !text) return carried;
  // Frameworks write XLA's sharding as HLO's text or as a serialized message.
  return importer.builder().add_shardings([&] {
    return text->text.starts_with('{') ? hlo::parse_shardings(text->text)
                                       : hlo::read_shardings(text->text);
  });
}

/// Joins the shardings of a function's results into those of its root.
hlo::Shardings result_shardings(Importer& importer, const mlir::Operation& function,
                                const Shape& root) {
  const mlir::Attribute* all = mlir::find(function.attributes, "res_attrs");
  const size_t count = function.regions[0].operations().back().operands.size();
  hlo::Shardings joined;
  for (size_t i = 0; i < count; ++i) {
    const size_t leaves = leaves_and_tokens(count == 1 ? &root : root.members[i]).size();
    const hlo::ShardingId id = sharding_among(importer, attributes_at(all, i));
    hlo::Shardings own =
        id == hlo::kNone ? hlo::Shardings(1) : importer.builder().module().shardings[id];
    if (own.size() == 1) own = hlo::Shardings(leaves, own.front());
    if (own.size() != leaves) refuse("result {} has {} shardings", i, own.size());
    std::ranges::move(own, std::back_inserter(joined));
  }
  return joined;
}

Id with_sharding(OpImport& in, Id id, hlo::ShardingId sharding) {
  in.instruction(id).sharding = sharding;
  return id;
}

/// Shardy's constraints and collectives change where an array lies, and never its value.
Ids import_resharding(OpImport& in) {
  const mlir::Attribute* sharding = in.find("sharding");
  if (!sharding) sharding = in.find("out_sharding");
  if (!sharding || !in.builder().reads_shardings()) return in.operands();
  const Id x = in.operand(0);
  return {with_sharding(in, in.add(Op::copy, &in.shape(x), {x}),
                        in.importer().shardy().read(*sharding))};
}

/// The op has no result, so a copy that nothing uses carries the group's number.
Ids import_sharding_group(OpImport& in) {
  const mlir::Attribute* number = in.find("group_id");
  if (!number || !in.builder().reads_shardings()) return {};
  const Id x = in.operand(0);
  with_sharding(in, in.add(Op::copy, &in.shape(x), {x}), in.builder().add_shardings([&] {
    return hlo::Shardings{{.group = number->integer}};
  }));
  return {};
}

/// Takes one array into a manual region or out of it: see hlo::Edge.
Id add_edge(OpImport& in, hlo::Edge edge, size_t index, Id x, const Shape* result) {
  const Id id = in.add(Op::custom_call, result, {x}, {{Attr::target, {edge_target(edge)}}});
  if (!in.builder().reads_shardings()) return id;
  const mlir::Attribute& all = in.attribute(
      edge == hlo::Edge::enter ? "in_shardings" : "out_shardings", mlir::Attribute::Kind::array);
  if (index >= all.items.size()) refuse("it needs a sharding for each operand and each result");
  return with_sharding(in, id,
                       in.importer().shardy().read(*all.items[index], in.find("manual_axes")));
}

Ids import_manual_computation(OpImport& in) {
  Body body = in.importer().region(in.region(0), in.origin());
  if (!body.captures.empty()) refuse("its region uses a value that is defined outside it");
  if (body.arguments.size() != in.operands().size() ||
      std::ssize(body.results) != in.result_count()) {
    refuse("its region must take one value for each operand, and give one for each result");
  }
  Ids tiles;
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    const Shape* tile = body.computation[body.arguments[i]].shape;
    tiles.push_back(add_edge(in, hlo::Edge::enter, i, in.operand(i), tile));
  }
  std::vector<const Shape*> shapes;
  for (const Id id : body.results) shapes.push_back(body.computation[id].shape);
  const Shape* returned = shapes.size() == 1 ? shapes[0] : in.builder().tuple(shapes);
  const ComputationId callee = in.importer().finish(std::move(body), in.origin());

  Ids results = in.results(in.add(Op::call, returned, std::move(tiles), {}, {callee}));
  for (int i = 0; i < in.result_count(); ++i) {
    results[i] = add_edge(in, hlo::Edge::leave, i, results[i], in.result_shape(i));
  }
  return results;
}

}  // namespace

void import_meshes(Importer& importer) {
  importer.shardy().add_meshes(frontend_attributes(importer.module().attributes));
  for (const mlir::Region& region : importer.module().regions) {
    for (const mlir::Operation& op : region.operations()) {
      const mlir::Attribute* mesh = mlir::find(op.attributes, "mesh");
      if (op.name != "sdy.mesh" || !mesh) continue;
      importer.shardy().add_mesh(AttributeReader(op.attributes).text("sym_name"), *mesh);
    }
  }
}

void import_op_sharding(OpImport& in, Ids& results) {
  const hlo::ShardingId sharding = sharding_among(in.importer(), in.op().attributes);
  if (sharding == hlo::kNone) return;
  const auto is_own = [&](Id id) { return in.instruction(id).origin == in.origin(); };
  if (results.empty()) {  // It may be a foreign call, whose sharding says where it runs.
    const Id last = in.body().computation.size() - 1;
    if (last >= 0 && is_own(last) && in.instruction(last).op == Op::foreign_call) {
      with_sharding(in, last, sharding);
    }
    return;
  }
  Id& first = results.front();
  if (results.size() == 1) {
    // An op may give back an earlier value, which must keep its own sharding.
    if (!is_own(first)) first = in.add(Op::copy, &in.shape(first), {first});
    with_sharding(in, first, sharding);
  } else if (in.instruction(first).op == Op::get_tuple_element) {
    const Id whole = in.instruction(first).operands[0];
    if (is_own(whole)) with_sharding(in, whole, sharding);
  }
}

void import_signature(Importer& importer, const mlir::Operation& function,
                      hlo::Computation& entry) {
  import_formats(importer, function, entry);
  hlo::ModuleBuilder& builder = importer.builder();
  const mlir::Attribute* arguments = mlir::find(function.attributes, "arg_attrs");
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    const mlir::NamedAttributes attributes = attributes_at(arguments, i);
    const mlir::Attribute* donor = mlir::find(attributes, "jax.buffer_donor");
    if ((donor && donor->integer != 0) || mlir::find(attributes, "tf.aliasing_output")) {
      builder.donate({static_cast<int64_t>(i)});
    }
    if (!builder.reads_shardings()) continue;
    entry.instructions[entry.parameters[i]].sharding = sharding_among(importer, attributes);
  }
  if (!builder.reads_shardings()) return;
  builder.set_result_sharding(builder.add_shardings(
      [&] { return result_shardings(importer, function, *entry[entry.root].shape); }));
}

std::span<const Row> sharding_rows() {
  constexpr auto nothing = [](OpImport&) { return Ids{}; };
  constexpr auto region = [](OpImport& in) { return in.inline_region(0, in.operands()); };
  // clang-format off
  static const Row rows[] = {
      {"sdy.constant",                import_constant},
      {"sdy.manual_computation",      import_manual_computation},
      {"sdy.named_computation",       region},
      {"sdy.sharding_group",          import_sharding_group},
      {"@xla.sdy.ShardingGroup",      nothing},
      {"sdy.propagation_barrier",     import_identity},
      {"@xla.sdy.PropagationBarrier", import_identity},
      {"sdy.sharding_constraint",     import_resharding},
      {"sdy.reshard",                 import_resharding},
      {"sdy.data_flow_edge",          import_resharding},
      {"sdy.all_gather",              import_resharding},
      {"sdy.all_slice",               import_resharding},
      {"sdy.all_reduce",              import_resharding},
      {"sdy.all_to_all",              import_resharding},
      {"sdy.reduce_scatter",          import_resharding},
      {"sdy.collective_permute",      import_resharding},
      {"sdy.sharded_to_unreduced",    import_resharding},
      {"sdy.replicated_to_unreduced", import_resharding},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
