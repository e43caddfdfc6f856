// The irregular parts of ops' pretty forms. The formats in op_formats.cc call them by the names in
// the table at the end.

#include <algorithm>
#include <array>

#include "compiler/read/mlir/text/op_parser.h"

namespace hlod::mlir::text {
namespace {

// Types

void parse_op_function_type(OpParser& parser, OperationState& op) {
  parse_function_type(parser, op.operand_types, op.result_types);
}

/// Ops with a short way to write their types also take a function type. Reads that if it is next.
bool parse_optional_function_type(OpParser& parser, OperationState& op) {
  if (parser.scanner.peek() != '(') return false;
  parse_op_function_type(parser, op);
  return true;
}

/// Reads one type that the operands and the result share.
void parse_same_type(OpParser& parser, OperationState& op) {
  if (parse_optional_function_type(parser, op)) return;
  op.result_types.push_back(parse_type(parser));
  op.operand_types.assign(op.operands.size(), op.result_types[0]);
}

void parse_operand_types(OpParser& parser, OperationState& op) {
  parse_types(parser, op.operand_types);
}

/// Reads `a, b -> c`.
void parse_arrow_type(OpParser& parser, OperationState& op) {
  parse_operand_types(parser, op);
  parser.scanner.expect("->");
  parse_result_types(parser, op.result_types);
}

/// Reads the type of the predicate, and the one that both choices and the result share.
void parse_select_type(OpParser& parser, OperationState& op) {
  if (parse_optional_function_type(parser, op)) return;
  const Type* predicate = parse_type(parser);
  parser.scanner.expect(',');
  const Type* type = parse_type(parser);
  op.operand_types = {predicate, type, type};
  op.result_types = {type};
}

/// Reads the type of a complex result, which implies that of its two parts.
void parse_complex_type(OpParser& parser, OperationState& op) {
  if (parse_optional_function_type(parser, op)) return;
  Scanner start = parser.scanner;
  const Type* type = parse_type(parser);
  const std::string_view part = complex_part(type->name);
  if (type->kind != Type::Kind::tensor || part.empty()) start.expected("a complex tensor type");
  op.operand_types.assign(2, make_tensor_type(parser, part, type->dims));
  op.result_types = {type};
}

/// Reads the type of a tuple, which implies those of the operands.
void parse_tuple_type(OpParser& parser, OperationState& op) {
  Scanner start = parser.scanner;
  const Type* type = parse_type(parser);
  if (type->kind != Type::Kind::tuple) start.expected("a tuple type");
  op.operand_types.assign(type->members.begin(), type->members.end());
  op.result_types = {type};
}

/// Reads `%a, %b : x, y` or `()`, for an op that has a result of each operand's type.
void parse_pairwise_operands(OpParser& parser, OperationState& op) {
  if (parser.scanner.eat('(')) return parser.scanner.expect(')');
  parser.parse_operands(op);
  parser.scanner.expect(':');
  parse_operand_types(parser, op);
  op.result_types = op.operand_types;
}

/// Reads nothing: the state of XLA's random number generator always has the same type.
void imply_rng_state_type(OpParser& parser, OperationState& op) {
  op.result_types = {make_tensor_type(parser, "ui64", std::array<int64_t, 1>{2})};
}

// Attributes

void parse_op_attributes(OpParser& parser, OperationState& op) {
  parser.parse_optional_attributes(op);
}

/// Reads `attributes {...}` if it comes next. The keyword tells the dictionary from a region.
void parse_keyword_attributes(OpParser& parser, OperationState& op) {
  if (!parser.scanner.eat("attributes")) return;
  if (parser.scanner.peek() != '{') parser.scanner.expected("'{'");
  parser.parse_optional_attributes(op);
}

/// Reads `dense<...> : type`, whose type is also the result's.
void parse_constant_value(OpParser& parser, OperationState& op) {
  if (parser.scanner.peek() == '(') return parser.parse_generic_operation(op);
  parser.parse_optional_attributes(op);
  Scanner start = parser.scanner;
  const Attribute* value = parse_attribute(parser);
  if (!value->type) start.expected("a value with a type, such as dense<1> : tensor<i32>");
  op.attributes.push_back({"value", value});
  op.result_types = {value->type};
}

/// Reads `[start:limit:stride, start:limit]`.
void parse_slice_ranges(OpParser& parser, OperationState& op) {
  Scanner& scanner = parser.scanner;
  std::vector<int64_t> starts, limits, strides;
  scanner.list('[', ']', [&] {
    starts.push_back(scanner.integer());
    scanner.expect(':');
    limits.push_back(scanner.integer());
    strides.push_back(scanner.eat(':') ? scanner.integer() : 1);
  });
  op.attributes.push_back({"start_indices", make_integers(parser, starts)});
  op.attributes.push_back({"limit_indices", make_integers(parser, limits)});
  op.attributes.push_back({"strides", make_integers(parser, strides)});
}

/// Reads a floating-point format, such as `e5m10`.
void parse_exponent_mantissa(OpParser& parser, OperationState& op) {
  if (!parser.scanner.eat('e')) parser.scanner.expected("a format such as e5m10");
  op.attributes.push_back({"exponent_bits", make_integer(parser, parser.scanner.integer())});
  if (!parser.scanner.eat('m')) parser.scanner.expected("'m' and the bits of the mantissa");
  op.attributes.push_back({"mantissa_bits", make_integer(parser, parser.scanner.integer())});
}

/// Reads `[[low, high], ...]` as the tensor that the generic form has.
const Attribute* parse_padding(Parser& parser) {
  Scanner& scanner = parser.scanner;
  std::vector<int64_t> values;
  scanner.list('[', ']', [&] {
    scanner.expect('[');
    values.push_back(scanner.integer());
    scanner.expect(',');
    values.push_back(scanner.integer());
    scanner.expect(']');
  });
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                               values.size() * sizeof(int64_t));
  const std::array<int64_t, 2> dims = {std::ssize(values) / 2, 2};
  return parser.context.make(Attribute{.kind = Attribute::Kind::dense,
                                       .type = make_tensor_type(parser, "i64", dims),
                                       .text = parser.context.copy_text(bytes)});
}

/// Reads `{stride = [2, 2], pad = [[0, 1], [0, 1]]}`.
void parse_convolution_window(OpParser& parser, OperationState& op) {
  static constexpr struct {
    std::string_view keyword, attribute;
    const Attribute* (*parse)(Parser&);
  } kFields[] = {{"stride", "window_strides", parse_integers},
                 {"pad", "padding", parse_padding},
                 {"lhs_dilate", "lhs_dilation", parse_integers},
                 {"rhs_dilate", "rhs_dilation", parse_integers},
                 {"reverse", "window_reversal", parse_integers}};
  parser.scanner.list('{', '}', [&] {
    for (const auto& [keyword, attribute, parse] : kFields) {
      if (find(op.attributes, attribute) || !parser.scanner.eat(keyword)) continue;
      parser.scanner.expect('=');
      return op.attributes.push_back({attribute, parse(parser)});
    }
    parser.scanner.expected("one each of stride, pad, lhs_dilate, rhs_dilate and reverse");
  });
}

/// Reads the `max` or `min` of a Shardy collective that does not sum.
void parse_reduction_op(OpParser& parser, OperationState& op) {
  if (!parser.scanner.at_keyword()) return;
  op.attributes.push_back(
      {"reduction_op", parse_attribute(parser, *find_attribute_syntax("sdy_reduction"))});
}

// Regions

void parse_plain_region(OpParser& parser, OperationState& op) { parser.parse_region(op); }

/// Reads `({...}, {...})` if it comes next.
void parse_region_list(OpParser& parser, OperationState& op) {
  if (parser.scanner.peek() != '(') return;
  parser.scanner.list('(', ')', [&] { parser.parse_region(op); });
}

/// Reads `(%a: type, ...) {...}`.
void parse_region_with_arguments(OpParser& parser, OperationState& op) {
  std::vector<Argument> arguments;
  parser.scanner.list('(', ')', [&] { arguments.push_back(parser.parse_argument()); });
  parser.parse_region(op, std::move(arguments));
}

/// The arguments or the results in a function's signature.
struct SignatureList {
  Types types;
  std::vector<const Attribute*> dictionaries;

  /// Reads `type {attributes}`.
  void parse_item(Parser& parser) {
    types.push_back(parse_type(parser));
    dictionaries.push_back(parser.scanner.peek() == '{' ? parse_dictionary(parser)
                                                        : make_dictionary(parser, {}, {}));
  }

  void add_attributes(Parser& parser, OperationState& op, std::string_view name) const {
    const auto is_empty = [](const Attribute* dictionary) { return dictionary->entries.empty(); };
    if (std::ranges::all_of(dictionaries, is_empty)) return;
    op.attributes.push_back({name, make_array(parser, dictionaries)});
  }
};

/// Reads `private @name(%a: type {attributes}) -> (type {attributes}) attributes {...} {...}`.
void parse_function_definition(OpParser& parser, OperationState& op) {
  Scanner& scanner = parser.scanner;
  for (const std::string_view visibility : {"public", "private", "nested"}) {
    if (!scanner.eat(visibility)) continue;
    op.attributes.push_back({"sym_visibility", make_string(parser, visibility)});
  }
  op.attributes.push_back({"sym_name", make_string(parser, parse_symbol(parser))});

  // A function that is only declared need not name its arguments.
  std::vector<Argument> arguments;
  SignatureList inputs, results;
  scanner.list('(', ')', [&] {
    const bool is_named = inputs.types.empty() ? scanner.peek() == '%' : !arguments.empty();
    if (is_named) {
      arguments.push_back(parser.parse_argument_name());
      scanner.expect(':');
    }
    inputs.parse_item(parser);
    const Location* location = parse_optional_location(parser);
    if (!is_named) return;
    arguments.back().type = inputs.types.back();
    arguments.back().location = location;
  });
  if (scanner.eat("->")) {
    if (scanner.peek() == '(') {
      scanner.list('(', ')', [&] { results.parse_item(parser); });
    } else {
      results.types = {parse_type(parser)};
    }
  }
  const Type* type = make_function_type(parser, inputs.types, results.types);
  op.attributes.push_back(
      {"function_type", parser.context.make(Attribute{Attribute::Kind::type, type})});
  inputs.add_attributes(parser, op, "arg_attrs");
  results.add_attributes(parser, op, "res_attrs");
  parse_keyword_attributes(parser, op);

  if (scanner.peek() != '{' || scanner.rest().starts_with("{-#")) return op.regions.push_back({});
  parser.parse_region(op, std::move(arguments));
}

/// Reads `(%argument = %initial, ...) : types cond {...} do {...}`.
void parse_while_body(OpParser& parser, OperationState& op) {
  Scanner& scanner = parser.scanner;
  std::vector<Argument> arguments;
  scanner.list('(', ')', [&] {
    arguments.push_back(parser.parse_argument_name());
    scanner.expect('=');
    parser.parse_operand(op);
  });
  for (Argument& argument : arguments) {
    scanner.expect(op.operand_types.empty() ? ':' : ',');
    argument.type = op.operand_types.emplace_back(parse_type(parser));
  }
  op.result_types = op.operand_types;
  parse_keyword_attributes(parser, op);
  scanner.expect("cond");
  parser.parse_region(op, arguments);
  scanner.expect("do");
  parser.parse_region(op, std::move(arguments));
}

/// Makes the region that `applies <combiner>` stands for.
Region make_combining_region(OpParser& parser, const OperationState& op,
                             std::string_view combiner) {
  if (op.operand_types.size() != 2) refuse_at(op.place, "'applies' takes exactly one input");
  const Type* scalar = make_tensor_type(parser, op.operand_types[0]->name, {});
  const ValueRange arguments = parser.add_values(std::array{scalar, scalar});
  const ValueRange result = parser.add_values(std::array{scalar});
  const Operation operations[] = {
      {.name = combiner,
       .operands = parser.context.copy(std::array{arguments[0], arguments[1]}),
       .results = result,
       .place = op.place},
      {.name = op.name.starts_with("mhlo.") ? "mhlo.return" : "stablehlo.return",
       .operands = parser.context.copy(std::array{result[0]}),
       .place = op.place}};
  return {arguments, parser.context.copy(operations).data(), std::size(operations)};
}

/// Moves the items at odd positions behind those at even ones. A reduce lists its operands and
/// arguments in pairs, but has all the first ones first.
template <class T>
void unzip(std::vector<T>& items) {
  const std::vector<T> pairs = items;
  for (size_t i = 0; i < pairs.size(); ++i) items[i % 2 * (pairs.size() / 2) + i / 2] = pairs[i];
}

/// Reads `(%x init: %zero) applies stablehlo.add across dimensions = [0] : type`. In the longer
/// form, `applies` is absent and the type is followed by `reducer(%a: type, %b: type) {...}`.
void parse_reduce_body(OpParser& parser, OperationState& op) {
  Scanner& scanner = parser.scanner;
  do {
    scanner.expect('(');
    parser.parse_operand(op);
    scanner.expect("init");
    scanner.expect(':');
    parser.parse_operand(op);
    scanner.expect(')');
  } while (scanner.eat(','));
  unzip(op.operands);
  const std::string_view combiner = scanner.eat("applies") ? scanner.keyword("an op") : "";
  scanner.expect("across");
  scanner.expect("dimensions");
  scanner.expect('=');
  op.attributes.push_back({"dimensions", parse_integers(parser)});
  parser.parse_optional_attributes(op);
  scanner.expect(':');
  parse_op_function_type(parser, op);
  if (!combiner.empty()) return op.regions.push_back(make_combining_region(parser, op, combiner));

  scanner.expect("reducer");
  std::vector<Argument> arguments;
  while (scanner.eat('(')) {
    arguments.push_back(parser.parse_argument());
    scanner.expect(',');
    arguments.push_back(parser.parse_argument());
    scanner.expect(')');
  }
  unzip(arguments);
  parser.parse_region(op, std::move(arguments));
}

/// Reads `(%inputs) inits (%carries) dimension=0 {...} : type`.
void parse_scan_body(OpParser& parser, OperationState& op) {
  Scanner& scanner = parser.scanner;
  scanner.list('(', ')', [&] { parser.parse_operand(op); });
  const int64_t inputs = std::ssize(op.operands);
  scanner.expect("inits");
  scanner.list('(', ')', [&] { parser.parse_operand(op); });
  scanner.expect("dimension");
  scanner.expect('=');
  op.attributes.push_back({"dimension", make_integer(parser, scanner.integer())});
  parse_keyword_attributes(parser, op);
  parser.parse_region(op);
  scanner.expect(':');
  parse_op_function_type(parser, op);
  const int64_t carries = std::ssize(op.operands) - inputs;
  const int64_t outputs = std::ssize(op.result_types) - carries;
  op.attributes.push_back(
      {"operandSegmentSizes", make_integers(parser, std::array{inputs, carries})});
  op.attributes.push_back(
      {"resultSegmentSizes", make_integers(parser, std::array{outputs, carries})});
}

constexpr std::pair<std::string_view, Directive> kDirectives[] = {
    {"function-type", parse_op_function_type},
    {"same-type", parse_same_type},
    {"operand-types", parse_operand_types},
    {"arrow-type", parse_arrow_type},
    {"select-type", parse_select_type},
    {"complex-type", parse_complex_type},
    {"tuple-type", parse_tuple_type},
    {"pairwise-operands", parse_pairwise_operands},
    {"rng-state-type", imply_rng_state_type},
    {"attr-dict", parse_op_attributes},
    {"keyword-attr-dict", parse_keyword_attributes},
    {"constant-value", parse_constant_value},
    {"slice-ranges", parse_slice_ranges},
    {"exponent-mantissa", parse_exponent_mantissa},
    {"convolution-window", parse_convolution_window},
    {"reduction-op", parse_reduction_op},
    {"plain-region", parse_plain_region},
    {"region-list", parse_region_list},
    {"region-with-arguments", parse_region_with_arguments},
    {"function-definition", parse_function_definition},
    {"while-body", parse_while_body},
    {"reduce-body", parse_reduce_body},
    {"scan-body", parse_scan_body},
};

}  // namespace

Directive find_directive(std::string_view name) {
  for (const auto& [known, directive] : kDirectives) {
    if (known == name) return directive;
  }
  return nullptr;
}

}  // namespace hlod::mlir::text
