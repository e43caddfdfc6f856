// The attributes of StableHLO, CHLO, MHLO and Shardy, as rows of a table.

#include <algorithm>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/text/parser.h"

namespace hlod::mlir::text {

struct AttributeSyntax {
  /// A dialect's attribute is "dialect.mnemonic", where "hlo" stands for StableHLO, CHLO and MHLO.
  std::string_view name;
  /// Reads the attribute. If this is null, the attribute is a structure: `<field = value, ...>`.
  const Attribute* (*parse)(Parser&) = nullptr;
  /// A structure's kind in operation.h.
  std::string_view kind = {};
  /// A structure's fields, as "name:syntax", or as "name>stored_name:syntax".
  std::string_view fields = {};
};

namespace {

const Attribute* parse_plain_integer(Parser& parser) {
  return make_integer(parser, parser.scanner.integer());
}

const Attribute* parse_plain_string(Parser& parser) {
  return make_string(parser, parse_string(parser));
}

const Attribute* parse_plain_symbol(Parser& parser) {
  return make_string(parser, parse_symbol(parser));
}

const Attribute* parse_enum(Parser& parser) {
  return make_string(parser, parser.scanner.keyword("a keyword"));
}

const Attribute* parse_enclosed_enum(Parser& parser) {
  parser.scanner.expect('<');
  const Attribute* keyword = parse_enum(parser);
  parser.scanner.expect('>');
  return keyword;
}

/// Reads one of `keywords` as its position, for an enum whose generic form is an integer.
const Attribute* parse_numbered_enum(Parser& parser,
                                     std::initializer_list<std::string_view> keywords) {
  for (const std::string_view& keyword : keywords) {
    if (parser.scanner.eat(keyword)) return make_integer(parser, &keyword - keywords.begin());
  }
  parser.scanner.expected(fmt::format("a keyword such as '{}'", *keywords.begin()));
}

const Attribute* parse_named(Parser& parser, std::string_view syntax) {
  return parse_attribute(parser, *find_attribute_syntax(syntax));
}

const Attribute* parse_shardings(Parser& parser) {
  return parse_array(parser, '[', ']', [](Parser& p) { return parse_named(p, "sdy.sharding"); });
}

const Attribute* parse_sharding_per_value(Parser& parser) {
  parser.scanner.expect('<');
  const Attribute* shardings = parse_shardings(parser);
  parser.scanner.expect('>');
  return shardings;
}

/// The names of the fields that one list of convolution labels, such as `[b, 0, 1, f]`, gives.
struct LabelFields {
  std::string_view letters[2], lettered[2], spatial;
};

void parse_dimension_labels(Parser& parser, const LabelFields& names, AttributeList& fields) {
  Scanner& scanner = parser.scanner;
  const Place place = scanner.place();
  std::vector<std::pair<int64_t, int64_t>> spatial;  // Each is a label and its position.
  int64_t position = 0;
  scanner.list('[', ']', [&] {
    const auto eat_letter = [&](int i) {
      if (find(fields, names.lettered[i]) || !scanner.eat(names.letters[i])) return false;
      fields.push_back({names.lettered[i], make_integer(parser, position)});
      return true;
    };
    if (!eat_letter(0) && !eat_letter(1)) spatial.emplace_back(scanner.integer(), position);
    ++position;
  });
  std::ranges::sort(spatial);
  std::vector<int64_t> positions;
  for (const auto& [label, at] : spatial) {
    if (label == std::ssize(positions)) positions.push_back(at);
  }
  if (std::ssize(positions) + 2 != position || positions.size() != spatial.size()) {
    refuse_at(place, "expected the labels {}, {} and the numbers from 0, once each",
              names.letters[0], names.letters[1]);
  }
  fields.push_back({names.spatial, make_integers(parser, positions)});
}

/// Reads `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
const Attribute* parse_convolution_labels(Parser& parser) {
  // clang-format off
  static constexpr LabelFields
      kInput = {{"b", "f"}, {"input_batch_dimension", "input_feature_dimension"}, "input_spatial_dimensions"},
      kKernel = {{"i", "o"}, {"kernel_input_feature_dimension", "kernel_output_feature_dimension"}, "kernel_spatial_dimensions"},
      kOutput = {{"b", "f"}, {"output_batch_dimension", "output_feature_dimension"}, "output_spatial_dimensions"};
  // clang-format on
  AttributeList fields;
  parse_dimension_labels(parser, kInput, fields);
  parser.scanner.expect('x');
  parse_dimension_labels(parser, kKernel, fields);
  parser.scanner.expect("->");
  parse_dimension_labels(parser, kOutput, fields);
  return make_dictionary(parser, "conv", fields);
}

/// Reads the fields of a structure, and the angle bracket that closes it.
const Attribute* parse_fields(Parser& parser, const AttributeSyntax& structure);

const Attribute* parse_convolution_dimensions(Parser& parser) {
  static constexpr AttributeSyntax kRaw = {
      .kind = "conv",
      .fields =
          "input_batch_dimension:integer input_feature_dimension:integer "
          "input_spatial_dimensions:integers kernel_input_feature_dimension:integer "
          "kernel_output_feature_dimension:integer kernel_spatial_dimensions:integers "
          "output_batch_dimension:integer output_feature_dimension:integer "
          "output_spatial_dimensions:integers"};
  parser.scanner.expect('<');
  if (parser.scanner.eat("raw")) return parse_fields(parser, kRaw);
  const Attribute* dimensions = parse_convolution_labels(parser);
  parser.scanner.expect('>');
  return dimensions;
}

// clang-format off
constexpr AttributeSyntax kAttributeSyntaxes[] = {
    // The pieces that op formats and the fields of structures are made of.
    {"integer",       parse_plain_integer},
    {"integers",      parse_integers},
    {"attribute",     parse_attribute},
    {"boolean",       [](Parser& p) { return make_boolean(p, parse_integer_or_boolean(p) != 0); }},
    {"enum",          parse_enum},
    {"enums",         [](Parser& p) { return parse_array(p, '[', ']', parse_enum); }},
    {"string",        parse_plain_string},
    {"name",          [](Parser& p) { return make_string(p, parse_name(p)); }},
    {"symbol",        parse_plain_symbol},
    {"conv_labels",   parse_convolution_labels},
    {"mesh_axes",     [](Parser& p) { return parse_array(p, '[', ']', [](Parser& q) { return parse_named(q, "hlo.mesh_axis"); }); }},
    {"shardings",     parse_shardings},
    {"sdy_direction", [](Parser& p) { return parse_numbered_enum(p, {"NONE", "FORWARD", "BACKWARD", "BOTH"}); }},
    {"sdy_reduction", [](Parser& p) { return parse_numbered_enum(p, {"sum", "max", "min"}); }},

    {"hlo.comparison_direction", parse_enum},
    {"hlo.comparison_type",      parse_enum},
    {"hlo.fft_type",             parse_enum},
    {"hlo.precision",            parse_enum},
    {"hlo.rng_algorithm",        parse_enum},
    {"hlo.rng_distribution",     parse_enum},
    {"hlo.transpose",            parse_enum},
    {"hlo.result_accuracy_mode", parse_enclosed_enum},
    {"hlo.conv",                 parse_convolution_dimensions},
    {"hlo.sub_axis_info",        parse_sdy_sub_axis},

    {"hlo.dot", nullptr, "dot",
     "lhs_batching_dimensions:integers rhs_batching_dimensions:integers "
     "lhs_contracting_dimensions:integers rhs_contracting_dimensions:integers"},
    {"hlo.ragged_dot", nullptr, "ragged_dot",
     "lhs_batching_dimensions:integers rhs_batching_dimensions:integers "
     "lhs_contracting_dimensions:integers rhs_contracting_dimensions:integers "
     "lhs_ragged_dimensions:integers rhs_group_dimensions:integers dot_dimension_numbers:hlo.dot"},
    {"hlo.dot_algorithm", nullptr, "dot_algorithm",
     "lhs_precision_type:attribute rhs_precision_type:attribute accumulation_type:attribute "
     "lhs_component_count:integer rhs_component_count:integer num_primitive_operations:integer "
     "allow_imprecise_accumulation:boolean"},
    {"hlo.gather", nullptr, "gather",
     "offset_dims:integers collapsed_slice_dims:integers operand_batching_dims:integers "
     "start_indices_batching_dims:integers start_index_map:integers index_vector_dim:integer"},
    {"hlo.scatter", nullptr, "scatter",
     "update_window_dims:integers inserted_window_dims:integers input_batching_dims:integers "
     "scatter_indices_batching_dims:integers scatter_dims_to_operand_dims:integers "
     "index_vector_dim:integer"},
    {"hlo.channel_handle", nullptr, "channel_handle",
     "handle>channel_id:integer type>channel_type:integer"},
    {"hlo.output_operand_alias", nullptr, "output_operand_alias",
     "output_tuple_indices:integers operand_index:integer operand_tuple_indices:integers"},
    {"hlo.result_accuracy", nullptr, "result_accuracy",
     "atol:attribute rtol:attribute ulps:integer mode:hlo.result_accuracy_mode"},
    {"hlo.replica_group_mesh_axes", nullptr, "replica_group_mesh_axes", "mesh:attribute axes:attribute"},
    {"hlo.mesh",      nullptr, "sdy.mesh",      "axes:mesh_axes device_ids:attribute"},
    {"hlo.mesh_axis", nullptr, "sdy.mesh_axis", "name:string size:integer"},
    {"hlo.axis_ref",  nullptr, "sdy.axis",      "name:string sub_axis_info:hlo.sub_axis_info"},

    {"sdy.mesh",                   parse_sdy_mesh},
    {"sdy.sharding",               parse_sdy_sharding},
    {"sdy.sharding_per_value",     parse_sharding_per_value},
    {"sdy.manual_axes",            [](Parser& p) { return parse_array(p, '{', '}', parse_plain_string); }},
    {"sdy.axis_ref_list",          parse_sdy_axes},
    {"sdy.list_of_axis_ref_lists", [](Parser& p) { return parse_array(p, '[', ']', parse_sdy_axes); }},
    {"sdy.all_to_all_param_list",  [](Parser& p) { return parse_array(p, '[', ']', parse_sdy_all_to_all_parameter); }},
};
// clang-format on

/// Returns what `fields` holds for a field after its name: ":syntax" or ">stored_name:syntax".
std::string_view find_field(std::string_view fields, std::string_view name) {
  while (!fields.empty()) {
    const std::string_view field = take_word(fields);
    if (field.substr(0, field.find_first_of(">:")) == name) return field.substr(name.size());
  }
  return {};
}

const Attribute* parse_fields(Parser& parser, const AttributeSyntax& structure) {
  Scanner& scanner = parser.scanner;
  AttributeList fields;
  while (!scanner.eat('>')) {
    const Place place = scanner.place();
    std::string_view name = scanner.keyword("a field or '>'");
    const std::string_view field = find_field(structure.fields, name);
    if (field.empty()) {
      refuse_at(place, "{} is not a field of a {} attribute", hlo::in_quotes(name), structure.kind);
    }
    const size_t colon = field.find(':');
    if (colon > 0) name = field.substr(1, colon - 1);
    scanner.expect('=');
    const size_t known = fields.size();
    add_flattened(parser, fields, {name, parse_named(parser, field.substr(colon + 1))});
    for (const NamedAttribute& added : NamedAttributes(fields).subspan(known)) {
      if (find(NamedAttributes(fields).first(known), added.name)) {
        refuse_at(place, "the field {} is given twice", hlo::in_quotes(added.name));
      }
    }
    if (scanner.peek() != '>' && !scanner.eat(',')) scanner.expected("',' or '>'");
  }
  return make_dictionary(parser, structure.kind, fields);
}

const AttributeSyntax* find_dialect_syntax(std::string_view dialect, std::string_view mnemonic) {
  const bool is_hlo = dialect == "stablehlo" || dialect == "chlo" || dialect == "mhlo";
  if (!is_hlo && dialect != "sdy") return nullptr;
  const std::string_view prefix = is_hlo ? "hlo." : "sdy.";
  for (const AttributeSyntax& row : kAttributeSyntaxes) {
    if (row.name.starts_with(prefix) && row.name.substr(prefix.size()) == mnemonic) return &row;
  }
  return nullptr;
}

const Attribute* parse_without_prefix(Parser& parser, const AttributeSyntax& syntax) {
  if (syntax.parse) return syntax.parse(parser);
  parser.scanner.expect('<');
  return parse_fields(parser, syntax);
}

}  // namespace

const AttributeSyntax* find_attribute_syntax(std::string_view name) {
  const auto* row = std::ranges::find(kAttributeSyntaxes, name, &AttributeSyntax::name);
  return row == std::end(kAttributeSyntaxes) ? nullptr : row;
}

const Attribute* parse_attribute(Parser& parser, const AttributeSyntax& syntax) {
  // MLIR also takes the attribute in full, or an alias of it.
  if (parser.scanner.peek() == '#') return parse_attribute(parser);
  const NestingGuard guard(parser);
  return parse_without_prefix(parser, syntax);
}

const Attribute* parse_dialect_attribute(Parser& parser) {
  Scanner& scanner = parser.scanner;
  const Place place = scanner.place();
  const std::string_view name = scanner.prefixed_name('#', "an attribute");
  const bool has_body = scanner.peek_adjacent() == '<';

  // The two spellings are `#dialect.mnemonic<body>` and `#dialect<mnemonic body>`.
  if (const size_t dot = name.find('.'); dot != name.npos) {
    const auto* syntax = find_dialect_syntax(name.substr(1, dot - 1), name.substr(dot + 1));
    if (syntax) return parse_without_prefix(parser, *syntax);
  } else if (!has_body) {
    const Attribute* aliased = use_alias(parser, name, place).attribute;
    return aliased ? aliased : make_opaque(parser, "a location");
  } else {
    Scanner ahead = scanner;
    ahead.expect('<');
    const std::string_view mnemonic = ahead.at_keyword() ? ahead.keyword("a mnemonic") : "";
    if (const auto* syntax = find_dialect_syntax(name.substr(1), mnemonic)) {
      scanner = ahead;
      const Attribute* attribute = parse_without_prefix(parser, *syntax);
      scanner.expect('>');
      return attribute;
    }
  }
  if (has_body) scanner.skip_brackets();
  if (scanner.eat(':')) parse_type(parser);
  return make_opaque(parser, name);
}

void add_flattened(Parser& parser, AttributeList& list, NamedAttribute attribute) {
  const auto& [name, value] = attribute;
  const bool is_structure = value->kind == Attribute::Kind::dictionary && !value->text.empty();
  if (name.ends_with("dimension_numbers")) {
    // Were this kept as it is, the op would seem to have no dimension numbers at all.
    if (!is_structure) {
      refuse_at(parser.scanner.place(), "the {} before this is not an attribute of StableHLO",
                hlo::in_quotes(name));
    }
  } else if (!is_structure ||
             (name != "algorithm" && name != "channel_handle" && name != "sub_axis_info")) {
    return list.push_back(attribute);
  }
  list.insert(list.end(), value->entries.begin(), value->entries.end());
}

}  // namespace hlod::mlir::text
