// Parses Shardy's meshes and shardings into the dictionaries that operation.h describes.

#include "compiler/read/mlir/text/parser.h"

namespace hlod::mlir::text {
namespace {

/// Reads `"x"=4`.
const Attribute* parse_mesh_axis(Parser& parser) {
  const Attribute* name = make_string(parser, parse_string(parser));
  parser.scanner.expect('=');
  const NamedAttribute fields[] = {{"name", name},
                                   {"size", make_integer(parser, parser.scanner.integer())}};
  return make_dictionary(parser, "sdy.mesh_axis", fields);
}

/// Reads `"x"` or `"x":(1)2`.
const Attribute* parse_axis(Parser& parser) {
  AttributeList fields = {{"name", make_string(parser, parse_string(parser))}};
  if (parser.scanner.eat(':')) {
    add_flattened(parser, fields, {"sub_axis_info", parse_sdy_sub_axis(parser)});
  }
  return make_dictionary(parser, "sdy.axis", fields);
}

/// Reads `{"x", ?}p1`. The question mark leaves the dimension open to more axes.
const Attribute* parse_dimension_sharding(Parser& parser) {
  Scanner& scanner = parser.scanner;
  std::vector<const Attribute*> axes;
  bool is_closed = true;
  scanner.list('{', '}', [&] {
    if (!is_closed) scanner.expected("'}' after '?'");
    is_closed = !scanner.eat('?');
    if (is_closed) axes.push_back(parse_axis(parser));
  });
  AttributeList fields = {{"axes", make_array(parser, axes)},
                          {"is_closed", make_boolean(parser, is_closed)}};
  if (scanner.eat('p')) fields.push_back({"priority", make_integer(parser, scanner.integer())});
  return make_dictionary(parser, "sdy.dimension_sharding", fields);
}

}  // namespace

const Attribute* parse_sdy_mesh(Parser& parser) {
  Scanner& scanner = parser.scanner;
  scanner.expect('<');
  // Shardy's first releases wrote the axes without square brackets.
  if (scanner.peek() != '[') {
    std::vector<const Attribute*> axes;
    for (; scanner.peek() == '"'; scanner.eat(',')) axes.push_back(parse_mesh_axis(parser));
    if (!scanner.eat('>')) scanner.expected("a list of axes");
    return make_dictionary(parser, "sdy.mesh", AttributeList{{"axes", make_array(parser, axes)}});
  }
  AttributeList fields = {{"axes", parse_array(parser, '[', ']', parse_mesh_axis)}};
  if (scanner.eat(',')) {
    scanner.expect("device_ids");
    scanner.expect('=');
    fields.push_back({"device_ids", parse_integers(parser)});
  }
  scanner.expect('>');
  return make_dictionary(parser, "sdy.mesh", fields);
}

const Attribute* parse_sdy_sharding(Parser& parser) {
  Scanner& scanner = parser.scanner;
  scanner.expect('<');
  AttributeList fields = {{"mesh", scanner.eat("mesh")
                                       ? parse_sdy_mesh(parser)
                                       : make_string(parser, parse_symbol(parser))}};
  scanner.expect(',');
  fields.push_back({"dimensions", parse_array(parser, '[', ']', parse_dimension_sharding)});
  while (scanner.eat(',')) {
    if (!find(fields, "replicated") && scanner.eat("replicated")) {
      scanner.expect('=');
      fields.push_back({"replicated", parse_sdy_axes(parser)});
    } else if (!find(fields, "unreduced") && scanner.eat("unreduced")) {
      scanner.eat('=');
      if (!scanner.eat("sum") && scanner.at_keyword()) {
        fields.push_back({"reduction_op", make_string(parser, scanner.keyword("a reduction"))});
      }
      fields.push_back({"unreduced", parse_sdy_axes(parser)});
    } else {
      scanner.expected("'replicated' or 'unreduced'");
    }
  }
  scanner.expect('>');
  return make_dictionary(parser, "sdy.sharding", fields);
}

const Attribute* parse_sdy_axes(Parser& parser) {
  return parse_array(parser, '{', '}', parse_axis);
}

const Attribute* parse_sdy_sub_axis(Parser& parser) {
  parser.scanner.expect('(');
  const Attribute* pre_size = make_integer(parser, parser.scanner.integer());
  parser.scanner.expect(')');
  const NamedAttribute fields[] = {{"pre_size", pre_size},
                                   {"size", make_integer(parser, parser.scanner.integer())}};
  return make_dictionary(parser, "sub_axis_info", fields);
}

const Attribute* parse_sdy_all_to_all_parameter(Parser& parser) {
  const Attribute* axes = parse_sdy_axes(parser);
  parser.scanner.expect(':');
  const Attribute* source = make_integer(parser, parser.scanner.integer());
  parser.scanner.expect("->");
  const Attribute* target = make_integer(parser, parser.scanner.integer());
  const NamedAttribute fields[] = {{"axes", axes}, {"src_dim", source}, {"tgt_dim", target}};
  return make_dictionary(parser, "sdy.all_to_all_param", fields);
}

}  // namespace hlod::mlir::text
