// Aliases, source locations, and the limits on nesting. As in MLIR, an alias must be defined before
// its use, so aliases cannot form a cycle. The one exception is the location of an op or argument,
// because printers put those definitions at the end.

#include <algorithm>
#include <limits>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/text/parser.h"

namespace hlod::mlir::text {
namespace {

/// With its aliases expanded, a text may hold this many types and attributes for each of its bytes.
constexpr int64_t kNodesPerByte = 64;

enum class ForwardReferences : bool { refused, allowed };

void reach_depth(Parser& parser, int depth) {
  if (depth > kMaxNesting) {
    refuse_at(parser.scanner.place(), "types, attributes or locations nest more than {} deep",
              kMaxNesting);
  }
  parser.deepest = std::max(parser.deepest, depth);
}

[[noreturn]] void refuse_undefined_alias(std::string_view name, Place place) {
  refuse_at(place, "the alias {} is not defined before this use", hlo::in_quotes(name));
}

const Location* parse_location_alias(Parser& parser, ForwardReferences forward) {
  const Place place = parser.scanner.place();
  const std::string_view name = parser.scanner.prefixed_name('#', "a location");
  Alias& alias = parser.aliases[name];
  if (!alias.is_defined && forward == ForwardReferences::refused) {
    refuse_undefined_alias(name, place);
  }
  if (alias.location) return alias.location;
  if (alias.is_defined) refuse_at(place, "{} is not a location", hlo::in_quotes(name));
  alias.first_use = place;
  return alias.location = parser.context.make(Location{});
}

/// Reads what follows `"file":`, which is `line`, `line:column` or `line:column to [line]:column`.
int32_t parse_first_line(Scanner& scanner) {
  const int64_t line = scanner.integer();
  if (scanner.eat(':')) scanner.integer();
  if (scanner.eat("to")) {
    if (scanner.at_digit()) scanner.integer();
    scanner.expect(':');
    scanner.integer();
  }
  return static_cast<int32_t>(std::clamp<int64_t>(line, 0, std::numeric_limits<int32_t>::max()));
}

const Location* parse_location(Parser& parser, ForwardReferences forward);

/// Reads any location but a call site.
const Location* parse_frame(Parser& parser, ForwardReferences forward) {
  Scanner& scanner = parser.scanner;
  if (scanner.peek() == '#') return parse_location_alias(parser, forward);
  Location location;
  std::vector<const Location*> children;
  const auto parse_child = [&] { children.push_back(parse_location(parser, forward)); };
  if (scanner.peek() == '"') {
    location.text = parse_string(parser);
    location.kind = scanner.eat(':') ? Location::Kind::file : Location::Kind::name;
    if (location.kind == Location::Kind::file) {
      location.line = parse_first_line(scanner);
    } else if (scanner.eat('(')) {
      parse_child();
      scanner.expect(')');
    }
  } else if (scanner.eat("fused")) {
    location.kind = Location::Kind::fused;
    if (scanner.peek() == '<') scanner.skip_brackets();
    scanner.list('[', ']', parse_child);
  } else if (!scanner.eat("unknown")) {
    scanner.expected("a location");
  }
  location.children = parser.context.copy(children);
  return parser.context.make(location);
}

const Location* parse_location(Parser& parser, ForwardReferences forward) {
  const NestingGuard guard(parser);
  // A stack trace is `callsite(a at callsite(b at c))`. It is read in a loop, since a program's
  // stack may well be deeper than the limit on nesting.
  std::vector<const Location*> callees;
  while (parser.scanner.eat("callsite")) {
    parser.scanner.expect('(');
    callees.push_back(parse_location(parser, forward));
    parser.scanner.expect("at");
  }
  const Location* location = parse_frame(parser, forward);
  for (; !callees.empty(); callees.pop_back()) {
    parser.scanner.expect(')');
    const Location* children[] = {callees.back(), location};
    location = parser.context.make(
        Location{.kind = Location::Kind::call_site, .children = parser.context.copy(children)});
  }
  return location;
}

const Location* parse_optional_location(Parser& parser, ForwardReferences forward) {
  if (!parser.scanner.eat("loc")) return nullptr;
  parser.scanner.expect('(');
  const Location* location = parse_location(parser, forward);
  parser.scanner.expect(')');
  return location;
}

}  // namespace

Parser::Parser(std::string_view text, Context& owner)
    : scanner(text), context(owner), nodes_left(kNodesPerByte * std::ssize(text)) {}

NestingGuard::NestingGuard(Parser& parser) : parser_(parser) {
  --parser.nodes_left;
  reach_depth(parser, ++parser.depth);
}

void parse_alias_definition(Parser& parser) {
  const Place place = parser.scanner.place();
  const char sigil = parser.scanner.peek();
  const std::string_view name = parser.scanner.prefixed_name(sigil, "the name of an alias");
  parser.scanner.expect('=');

  const int64_t nodes_before = parser.nodes_left;
  parser.deepest = 0;
  Alias defined{.is_defined = true};
  const Location* location = nullptr;
  if (sigil == '!') {
    defined.type = parse_type(parser);
  } else {
    location = parse_optional_location(parser, ForwardReferences::refused);
    if (!location) defined.attribute = parse_attribute(parser);
  }
  defined.depth = parser.deepest;
  defined.nodes = nodes_before - parser.nodes_left;

  Alias& alias = parser.aliases[name];
  if (alias.is_defined) refuse_at(place, "the alias {} is defined twice", hlo::in_quotes(name));
  if (alias.location && !location) {
    refuse_at(alias.first_use, "{} is not a location", hlo::in_quotes(name));
  }
  if (location) {
    defined.location = alias.location ? alias.location : parser.context.make(Location{});
    *defined.location = *location;
  }
  alias = defined;
}

const Alias& use_alias(Parser& parser, std::string_view name, Place place) {
  const Alias& alias = parser.aliases[name];
  if (!alias.is_defined) refuse_undefined_alias(name, place);
  // The alias takes the place of the level that its caller has already counted.
  reach_depth(parser, parser.depth + alias.depth - 1);
  parser.nodes_left -= alias.nodes;
  if (parser.nodes_left < 0) {
    refuse_at(place, "aliases expand the text to more than {} types and attributes for each byte",
              kNodesPerByte);
  }
  return alias;
}

const Location* parse_optional_location(Parser& parser) {
  return parse_optional_location(parser, ForwardReferences::allowed);
}

void check_location_aliases(const Parser& parser) {
  for (const auto& [name, alias] : parser.aliases.entries()) {
    if (alias.is_defined) continue;
    refuse_at(alias.first_use, "the location {} is never defined. Is the text cut off?",
              hlo::in_quotes(name));
  }
}

}  // namespace hlod::mlir::text
