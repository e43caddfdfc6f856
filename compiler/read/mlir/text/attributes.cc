// Parses MLIR's builtin attributes, apart from numbers and tensors, which are in elements.cc.

#include <algorithm>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/text/parser.h"
#include "support/numbers.h"

namespace hlod::mlir::text {
namespace {

/// Builtin attributes that no StableHLO op needs. They are skipped, and kept as opaque.
constexpr std::string_view kSkippedAttributes[] = {"affine_map", "affine_set", "sparse", "strided"};

/// Reads `@name`, or `@outer::@inner`, which nothing that hlod compiles refers to.
const Attribute* parse_symbol_reference(Parser& parser) {
  const Attribute* reference = make_string(parser, parse_symbol(parser));
  while (parser.scanner.eat("::")) {
    parse_symbol(parser);
    reference = make_opaque(parser, "a nested symbol reference");
  }
  return reference;
}

const Attribute* parse_keyword_attribute(Parser& parser) {
  Scanner& scanner = parser.scanner;
  if (scanner.eat("dense")) return parse_dense(parser);
  if (scanner.eat("array")) return parse_dense_array(parser);
  if (scanner.eat("true") || scanner.eat("unit")) return make_boolean(parser, true);
  if (scanner.eat("false")) return make_boolean(parser, false);
  if (scanner.eat("dense_resource")) return parse_dense_resource(parser);
  if (parse_optional_location(parser)) return make_opaque(parser, "a location");
  for (const std::string_view name : kSkippedAttributes) {
    if (!scanner.eat(name)) continue;
    if (scanner.peek() != '<') scanner.expected("'<'");
    scanner.skip_brackets();
    if (scanner.eat(':')) parse_type(parser);
    return make_opaque(parser, name);
  }
  if (scanner.eat("distinct")) {
    parse_integers(parser);
    if (scanner.peek() != '<') scanner.expected("'<'");
    scanner.skip_brackets();
    return make_opaque(parser, "distinct");
  }
  return parser.context.make(
      Attribute{.kind = Attribute::Kind::type, .type = parse_type(parser, "an attribute")});
}

/// Decodes the escape at the start of `text`, which follows a backslash, and removes it.
std::optional<char> take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "\"\\nt", kMeanings = "\"\\\n\t";
  if (const size_t which = kLetters.find(text.front()); which != kLetters.npos) {
    text.remove_prefix(1);
    return kMeanings[which];
  }
  const auto byte = text.size() < 2 ? std::nullopt : parse_number<uint8_t>(text.substr(0, 2), 16);
  if (!byte) return std::nullopt;
  text.remove_prefix(2);
  return static_cast<char>(*byte);
}

}  // namespace

const Attribute* parse_attribute(Parser& parser) {
  const NestingGuard guard(parser);
  Scanner& scanner = parser.scanner;
  switch (scanner.peek()) {
    case '#': return parse_dialect_attribute(parser);
    case '[': return parse_array(parser, '[', ']', parse_attribute);
    case '{': return parse_dictionary(parser);
    case '@': return parse_symbol_reference(parser);
    case '-': return parse_number_attribute(parser);
    case '"': {
      const Attribute* string = make_string(parser, parse_string(parser));
      if (scanner.eat(':')) parse_type(parser);
      return string;
    }
    default:
      return scanner.at_digit() ? parse_number_attribute(parser) : parse_keyword_attribute(parser);
  }
}

const Attribute* parse_dictionary(Parser& parser) {
  const Place place = parser.scanner.place();
  AttributeList entries;
  parser.scanner.list('{', '}', [&] {
    const std::string_view name = parse_name(parser);
    const bool has_value = parser.scanner.eat('=');
    entries.push_back({name, has_value ? parse_attribute(parser) : make_boolean(parser, true)});
  });
  std::ranges::sort(entries, {}, &NamedAttribute::name);
  const auto repeated = std::ranges::adjacent_find(entries, {}, &NamedAttribute::name);
  if (repeated != entries.end()) {
    refuse_at(place, "this dictionary has {} twice", hlo::in_quotes(repeated->name));
  }
  return make_dictionary(parser, {}, entries);
}

std::string_view parse_string(Parser& parser) {
  Place place = parser.scanner.place();
  const std::string_view raw = parser.scanner.raw_string();
  if (raw.find('\\') == raw.npos) return raw;
  const std::span<char> bytes = parser.context.allocate<char>(raw.size());
  size_t size = 0;
  for (std::string_view rest = raw; !rest.empty();) {
    const char first = rest.front();
    rest.remove_prefix(1);
    const std::optional<char> byte = first == '\\' ? take_escape(rest) : first;
    if (!byte) {
      place.column += raw.size() - rest.size();
      refuse_at(place, R"(expected one of the escapes \", \\, \n, \t and \XX, but found {})",
                hlo::in_quotes(rest.substr(0, 2)));
    }
    bytes[size++] = *byte;
  }
  return {bytes.data(), size};
}

std::string_view parse_name(Parser& parser) {
  return parser.scanner.peek() == '"' ? parse_string(parser) : parser.scanner.keyword("a name");
}

std::string_view parse_symbol(Parser& parser) {
  if (!parser.scanner.eat('@')) parser.scanner.expected("a symbol, such as @main");
  return parse_name(parser);
}

int64_t parse_integer_or_boolean(Parser& parser) {
  if (parser.scanner.eat("true")) return 1;
  return parser.scanner.eat("false") ? 0 : parser.scanner.integer();
}

const Attribute* parse_integers(Parser& parser) {
  std::vector<int64_t> values;
  parser.scanner.list('[', ']', [&] { values.push_back(parse_integer_or_boolean(parser)); });
  return make_integers(parser, values);
}

const Attribute* make_boolean(Parser& parser, bool value) {
  return parser.context.make(Attribute{.kind = Attribute::Kind::boolean, .integer = value});
}

const Attribute* make_integer(Parser& parser, int64_t value) {
  return parser.context.make(Attribute{.kind = Attribute::Kind::integer, .integer = value});
}

const Attribute* make_integers(Parser& parser, std::span<const int64_t> values) {
  return parser.context.make(
      Attribute{.kind = Attribute::Kind::integers, .integers = parser.context.copy(values)});
}

const Attribute* make_string(Parser& parser, std::string_view text) {
  return parser.context.make(Attribute{.kind = Attribute::Kind::string, .text = text});
}

const Attribute* make_opaque(Parser& parser, std::string_view description) {
  return parser.context.make(Attribute{.kind = Attribute::Kind::opaque, .text = description});
}

const Attribute* make_array(Parser& parser, std::span<const Attribute* const> items) {
  return parser.context.make(
      Attribute{.kind = Attribute::Kind::array, .items = parser.context.copy(items)});
}

const Attribute* make_dictionary(Parser& parser, std::string_view kind, NamedAttributes entries) {
  return parser.context.make(Attribute{
      .kind = Attribute::Kind::dictionary, .text = kind, .entries = parser.context.copy(entries)});
}

}  // namespace hlod::mlir::text
