#include "compiler/read/mlir/text/reader.h"

#include "compiler/read/mlir/text/op_parser.h"

namespace hlod::mlir {

const Operation& read_text(std::string_view text, Context& context) {
  text::OpParser parser(text, context);
  text::Scanner& scanner = parser.scanner;
  std::vector<Operation> operations;
  while (!scanner.at_end()) {
    if (scanner.peek() == '#' || scanner.peek() == '!') {
      parse_alias_definition(parser);
    } else if (scanner.eat("{-#")) {
      parse_resources(parser);
    } else {
      operations.push_back(parser.parse_operation());
    }
  }
  if (operations.empty()) scanner.expected("a module");
  check_location_aliases(parser);
  resolve_resources(parser);

  if (operations.size() == 1 && operations[0].name == "builtin.module") {
    return *context.make(operations[0]);
  }
  const Region body[] = {{{}, context.copy(operations).data(), operations.size()}};
  return *context.make(Operation{
      .name = "builtin.module", .regions = context.copy(body), .place = operations[0].place});
}

const Attribute& read_attribute(std::string_view text, Context& context) {
  text::Parser parser(text, context);
  const Attribute* attribute = parse_attribute(parser);
  if (!parser.scanner.at_end()) parser.scanner.expected("the end of the attribute");
  resolve_resources(parser);
  return *attribute;
}

const Type& read_type(std::string_view text, Context& context) {
  text::Parser parser(text, context);
  const Type* type = parse_type(parser);
  if (!parser.scanner.at_end()) parser.scanner.expected("the end of the type");
  return *type;
}

}  // namespace hlod::mlir
