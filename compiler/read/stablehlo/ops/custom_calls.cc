// stablehlo.custom_call. Most targets stay custom calls in the IR: see compiler/ir/custom_calls.h.
// The rows here are for those that only exist in MLIR. Any other target makes a foreign call.

#include "compiler/ir/custom_calls.h"

#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/constants.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// A dictionary is `backend_config` itself, or `mhlo.backend_config` in versions before 1.3.
const mlir::Attribute* dictionary_of(const OpImport& in) {
  const mlir::Attribute* config = in.find("backend_config");
  const bool is_dictionary = config && config->kind == mlir::Attribute::Kind::dictionary;
  return is_dictionary ? config : in.find("mhlo.backend_config");
}

AttributeReader dictionary_config(const OpImport& in) {
  const mlir::Attribute* config = dictionary_of(in);
  return AttributeReader(config ? config->entries : mlir::NamedAttributes());
}

std::vector<Ints> import_layouts(const OpImport& in, std::string_view name) {
  std::vector<Ints> layouts;
  if (!in.find(name)) return layouts;
  for (const mlir::Attribute* layout : in.attribute(name, mlir::Attribute::Kind::array).items) {
    const mlir::NamedAttribute named{name, layout};
    layouts.push_back(AttributeReader({&named, 1}).integers(name));
  }
  return layouts;
}

Ids import_foreign_call(OpImport& in, std::string_view target, std::string_view config) {
  // Many calls can share one long text, so none is copied whole for a call that is only listed as
  // unsupported.
  hlo::StatedCall call{.target = std::string(target.substr(0, 256)),
                       .api_version = in.integer("api_version", 1),
                       .dictionary = dictionary_of(in),
                       .has_side_effect = in.flag("has_side_effect"),
                       .operand_layouts = import_layouts(in, "operand_layouts"),
                       .result_layouts = import_layouts(in, "result_layouts")};
  // Versions that have no such dictionaries have no number for the typed FFI either.
  if (call.dictionary) call.api_version = hlo::ForeignCall::kTypedFfi;
  call.fixes_layouts = !call.operand_layouts.empty() || !call.result_layouts.empty();
  if (const auto what = why_not_foreign(call)) return in.unsupported(*what);
  call.target = target;
  if (!call.dictionary) call.config = config;
  if (in.find("output_operand_aliases")) {
    for (const mlir::Attribute* item :
         in.attribute("output_operand_aliases", mlir::Attribute::Kind::array).items) {
      const AttributeReader alias(item->entries);
      call.aliases.push_back({alias.integers("output_tuple_indices"),
                              alias.integer("operand_index"),
                              alias.integers("operand_tuple_indices")});
    }
  }
  const Shape* shape = in.result_shape();
  const Id id =
      in.add(Op::foreign_call, shape, in.operands(),
             in.builder().foreign_call(call, in.body().computation, in.operands(), *shape));
  return in.results(id);
}

Ids dispatch_custom_call(OpImport& in) {
  const std::string_view target = in.text("call_target_name");
  if (target.size() < 100) {
    if (auto results = in.import_as("@" + std::string(target), in.op().attributes))
      return std::move(*results);
  }
  // An op that a version of StableHLO lacks travels as a custom call of its name.
  if (target.starts_with("mhlo.") || target.starts_with("chlo.")) {
    const Row* row = find_row(target);
    if (row && row->import != dispatch_custom_call)
      return *in.import_as(target, in.dictionary("mhlo.attributes"));
  }
  const mlir::Attribute* config = in.find("backend_config");
  return import_custom_call(
      in, target, config && config->kind == mlir::Attribute::Kind::string ? config->text : "");
}

/// The exact answer is also the best approximation: sort all the inputs, and keep the first few.
/// The operands are the inputs, and then an initial value for each.
Ids import_approximate_top_k(OpImport& in) {
  const auto callees = in.attribute("called_computations", mlir::Attribute::Kind::array).items;
  const int count = in.result_count();
  if (callees.size() != 1 || count == 0) refuse("ApproxTopK needs a comparator and a result");
  in.expect_operands(2 * static_cast<size_t>(count));
  const Ids inputs(in.operands().begin(), in.operands().begin() + count);
  const Id sorted =
      in.add(Op::sort, count == 1 ? &in.shape(inputs[0]) : in.tuple_shape(inputs), inputs,
             {{Attr::dimensions, {dictionary_config(in).integer("reduction_dim")}}},
             {in.importer().function(callees[0]->text)});
  Ids results = in.results(sorted);
  for (int i = 0; i < count; ++i) {
    const Ints& dims = in.result_shape(i)->dims;
    results[i] = in.slice(results[i], Ints(dims.size(), 0), dims, Ints(dims.size(), 1));
  }
  return results;
}

/// jax.export checks its arguments' sizes so. With static sizes, the outcome is a constant.
Ids import_shape_assertion(OpImport& in) {
  const std::optional<Ints> holds = evaluate(in, in.operand(0));
  if (!holds) return in.unsupported("custom call 'shape_assertion' on sizes computed at run time");
  if (holds != Ints{1})
    refuse("a shape assertion fails: {}", hlo::printable(in.text("error_message", "")));
  return {};
}

/// The result's contents are unspecified, so zeros will do.
Ids import_allocation(OpImport& in) {
  const Shape& shape = *in.result_shape();
  if (!shape.is_array()) refuse("its result should be one tensor");
  return {in.splat(shape.element, shape.dims, 0)};
}

}  // namespace

Ids import_custom_call(OpImport& in, std::string_view target, std::string_view config) {
  const std::optional<int64_t> number = hlo::word_value(Attr::target, target);
  if (!number) return import_foreign_call(in, target, config);
  const Id call =
      in.add(Op::custom_call, in.result_shape(), in.operands(), {{Attr::target, {*number}}});
  hlo::Instruction& instruction = in.instruction(call);
  instruction.attributes.set(Attr::config,
                             hlo::parse_config(custom_call_of(instruction).config, config));
  return in.results(call);
}

std::span<const Row> custom_call_rows() {
  // clang-format off
  static const Row rows[] = {
      {"stablehlo.custom_call", dispatch_custom_call},
      {"@ApproxTopK",           import_approximate_top_k},
      {"@shape_assertion",      import_shape_assertion},
      {"@AllocateBuffer",       import_allocation},
      {"@CreateBuffer",         import_allocation},
      {"@Pin",                  import_identity},
      {"@Unpin",                import_identity},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
