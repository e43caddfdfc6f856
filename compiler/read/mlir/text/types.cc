// Parses types. Those that hlod cannot compute with, such as vectors, are kept by name alone, so
// that the importer can refuse them where they matter.

#include <algorithm>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/text/parser.h"

namespace hlod::mlir::text {
namespace {

const Type* make_type(Parser& parser, Type::Kind kind, std::string_view name = {}) {
  return parser.types.intern({.kind = kind, .name = name}, parser.context);
}

void parse_enclosed_types(Parser& parser, char open, char close, Types& types) {
  parser.scanner.list(open, close, [&] { types.push_back(parse_type(parser)); });
}

const Type* parse_aggregate_type(Parser& parser, Type::Kind kind) {
  Types members;
  parse_enclosed_types(parser, '<', '>', members);
  return parser.types.intern({.kind = kind, .members = members}, parser.context);
}

/// Eats the 'x' after a dimension, which is no token of its own: "2xf32".
void expect_times(Scanner& scanner) {
  if (!scanner.eat('x')) scanner.expected("'x' after a dimension");
}

const Type* parse_tensor_type(Parser& parser) {
  Scanner& scanner = parser.scanner;
  scanner.expect('<');
  const bool is_unranked = scanner.eat('*');
  if (is_unranked) expect_times(scanner);
  std::vector<int64_t> dims;
  while (scanner.at_digit() || scanner.peek() == '?') {
    if (dims.size() == kMaxNesting) {
      refuse_at(scanner.place(), "this tensor's rank is more than {}", kMaxNesting);
    }
    dims.push_back(scanner.eat('?') ? kDynamic : scanner.integer());
    expect_times(scanner);
  }
  const Type* element = parse_type(parser, "a dimension or an element type");
  // An encoding, such as the bounds of dynamic dimensions, does not change a tensor's values.
  if (scanner.eat(',')) parse_attribute(parser);
  scanner.expect('>');
  const std::string name = describe(*element);
  if (is_unranked) return make_type(parser, Type::Kind::other, fmt::format("tensor<*x{}>", name));
  return make_tensor_type(parser, name, dims);
}

/// Most of a module's bytes spell the same few tensor types, so each spelling is parsed once.
const Type* parse_tensor_type_cached(Parser& parser) {
  constexpr size_t kLongestCached = 80;
  const Place start = parser.scanner.place();
  const std::string_view rest = parser.scanner.rest();
  const std::string_view spelling = rest.substr(0, rest.substr(0, kLongestCached).find('>') + 1);
  const int32_t slot = parser.tensors_by_spelling.index_of(spelling);
  if (const Type* known = parser.tensors_by_spelling.at(slot)) {
    parser.scanner.advance(spelling.size());
    return known;
  }
  const Type* type = parse_tensor_type(parser);
  const bool is_whole_type = parser.scanner.offset() == start.offset + spelling.size();
  if (is_whole_type && spelling.find_first_of("\r\n") == spelling.npos) {
    parser.tensors_by_spelling.at(slot) = type;
  }
  return type;
}

const Type* parse_dialect_type(Parser& parser) {
  const Place place = parser.scanner.place();
  const std::string_view name = parser.scanner.prefixed_name('!', "a type");
  if (name == "!stablehlo.token" || name == "!mhlo.token") {
    return make_type(parser, Type::Kind::token);
  }
  if (name == "!stablehlo.future") return parse_aggregate_type(parser, Type::Kind::future);
  if (parser.scanner.peek_adjacent() == '<') {
    parser.scanner.skip_brackets();
  } else if (name.find('.') == name.npos) {
    return use_alias(parser, name, place).type;
  }
  return make_type(parser, Type::Kind::other, name);
}

void append_type(const Type& type, std::string& text);

void append_types(std::span<const Type* const> types, std::string& text) {
  constexpr size_t kLongest = 200;
  for (size_t i = 0; i < types.size(); ++i) {
    if (i > 0) text += ", ";
    if (text.size() > kLongest) {
      text += "...";
      return;
    }
    append_type(*types[i], text);
  }
}

void append_type(const Type& type, std::string& text) {
  switch (type.kind) {
    case Type::Kind::scalar:
    case Type::Kind::other: text += hlo::printable(type.name); return;
    case Type::Kind::token: text += "!stablehlo.token"; return;
    case Type::Kind::tensor:
      text += "tensor<";
      for (const int64_t size : type.dims) text += size < 0 ? "?x" : fmt::format("{}x", size);
      text += hlo::printable(type.name) + '>';
      return;
    case Type::Kind::tuple:
    case Type::Kind::future:
      text += type.kind == Type::Kind::tuple ? "tuple<" : "!stablehlo.future<";
      append_types(type.members, text);
      text += '>';
      return;
    case Type::Kind::function:
      text += '(';
      append_types(type.members, text);
      text += ") -> (";
      append_types(type.results, text);
      text += ')';
      return;
  }
}

}  // namespace

const Type* TypeTable::intern(const Type& type, Context& context) {
  uint64_t hash = std::hash<std::string_view>()(type.name) + static_cast<int>(type.kind);
  const auto mix = [&](uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29);
  };
  for (const int64_t size : type.dims) mix(size);
  for (const Type* member : type.members) mix(reinterpret_cast<uintptr_t>(member));
  for (const Type* result : type.results) mix(reinterpret_cast<uintptr_t>(result));

  const auto next = static_cast<int32_t>(types_.size());
  const int32_t index = index_.find_or_add(hash, next, [&](int32_t i) {
    const Type& known = *types_[i];
    return known.kind == type.kind && known.name == type.name &&
           std::ranges::equal(known.dims, type.dims) &&
           std::ranges::equal(known.members, type.members) &&
           std::ranges::equal(known.results, type.results);
  });
  if (index == next) {
    types_.push_back(
        context.make(Type{type.kind, context.copy_text(type.name), context.copy(type.dims),
                          context.copy(type.members), context.copy(type.results)}));
  }
  return types_[index];
}

const Type* parse_type(Parser& parser, std::string_view what) {
  const NestingGuard guard(parser);
  Scanner& scanner = parser.scanner;
  if (scanner.eat("tensor")) return parse_tensor_type_cached(parser);
  if (scanner.peek() == '!') return parse_dialect_type(parser);
  if (scanner.peek() == '(') {
    Types inputs, results;
    parse_function_type(parser, inputs, results);
    return make_function_type(parser, inputs, results);
  }
  Scanner start = scanner;
  const std::string_view word = scanner.keyword(what);
  if (word == "tuple") return parse_aggregate_type(parser, Type::Kind::tuple);
  if (word == "complex") {
    scanner.expect('<');
    const Type* part = parse_type(parser);
    scanner.expect('>');
    return make_type(parser, Type::Kind::scalar, fmt::format("complex<{}>", describe(*part)));
  }
  if (element_size(word) > 0) return make_type(parser, Type::Kind::scalar, word);
  // A memref is a tensor that is pinned to one buffer, which changes none of its values.
  if (word == "memref") return parse_tensor_type(parser);
  if (word == "vector" && scanner.peek() == '<') {
    scanner.skip_brackets();
  } else if (word != "none") {
    start.expected(what);
  }
  return make_type(parser, Type::Kind::other, word);
}

void parse_types(Parser& parser, Types& types) {
  do {
    types.push_back(parse_type(parser));
  } while (parser.scanner.eat(','));
}

void parse_result_types(Parser& parser, Types& types) {
  if (parser.scanner.peek() == '(') return parse_enclosed_types(parser, '(', ')', types);
  types.push_back(parse_type(parser));
}

void parse_function_type(Parser& parser, Types& inputs, Types& results) {
  if (parser.scanner.peek() != '(') parser.scanner.expected("a function type");
  parse_enclosed_types(parser, '(', ')', inputs);
  parser.scanner.expect("->");
  parse_result_types(parser, results);
}

const Type* make_tensor_type(Parser& parser, std::string_view element,
                             std::span<const int64_t> dims) {
  return parser.types.intern({.kind = Type::Kind::tensor, .name = element, .dims = dims},
                             parser.context);
}

const Type* make_function_type(Parser& parser, const Types& inputs, const Types& results) {
  return parser.types.intern({.kind = Type::Kind::function, .members = inputs, .results = results},
                             parser.context);
}

std::string_view complex_part(std::string_view name) {
  constexpr std::string_view kPrefix = "complex<";
  if (!name.starts_with(kPrefix)) return {};
  return name.substr(kPrefix.size(), name.size() - kPrefix.size() - 1);
}

std::string describe(const Type& type) {
  std::string text;
  append_type(type, text);
  return text;
}

}  // namespace hlod::mlir::text
