#pragma once

// Parses the parts of MLIR text that hold no ops: types, attributes and locations. Each function
// reads one construct at the scanner's position, and refuses the text if it is not there.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/read/mlir/operation.h"
#include "compiler/read/mlir/text/name_table.h"
#include "compiler/read/mlir/text/scanner.h"
#include "support/hash_index.h"

namespace hlod::mlir::text {

using Types = std::vector<const Type*>;
using AttributeList = std::vector<NamedAttribute>;

/// Removes the first word from a table's list of words, which have one space between them.
inline std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find(' '));
  words.remove_prefix(std::min(word.size() + 1, words.size()));
  return word;
}

/// Keeps one copy of each type, so that types can be compared by address.
class TypeTable {
 public:
  const Type* intern(const Type& type, Context& context);

 private:
  HashIndex index_;
  Types types_;
};

/// What a line such as `#name = attribute`, `!name = type` or `#name = loc(...)` defines.
struct Alias {
  bool is_defined = false;
  const Attribute* attribute = nullptr;
  const Type* type = nullptr;
  /// Ops may refer to a location before it is defined. The definition then fills this one in.
  Location* location = nullptr;
  Place first_use;
  int depth = 0;      ///< How deep the definition nests, counting the aliases in it.
  int64_t nodes = 0;  ///< How many types and attributes it expands to.
};

/// A `dense_resource<name>` attribute, whose elements come at the end of the text.
struct ResourceUse {
  Attribute* attribute;
  std::string_view name;
  Place place;
};

/// The state that the functions below share.
struct Parser {
  Parser(std::string_view text, Context& owner);

  Scanner scanner;
  Context& context;
  TypeTable types;
  NameTable<const Type*> tensors_by_spelling;
  NameTable<Alias> aliases;
  NameTable<std::optional<std::string_view>> resources;
  std::vector<ResourceUse> resource_uses;

  int depth = 0;       ///< How many types, attributes and locations enclose the scanner.
  int deepest = 0;     ///< The greatest depth since the start of the last alias definition.
  int64_t nodes_left;  ///< Bounds what aliases expand to, which could be exponential in the text.
};

// aliases.cc

/// Counts one level of nesting while it lives, and refuses text that nests too deep.
class NestingGuard {
 public:
  explicit NestingGuard(Parser& parser);
  ~NestingGuard() { --parser_.depth; }

 private:
  Parser& parser_;
};

void parse_alias_definition(Parser& parser);
/// Looks up a type or attribute alias, which must be defined before its use at `place`.
const Alias& use_alias(Parser& parser, std::string_view name, Place place);
/// Reads `loc(...)`, or returns null if that does not come next.
const Location* parse_optional_location(Parser& parser);
/// Refuses the text if it refers to a location that it never defines.
void check_location_aliases(const Parser& parser);

// types.cc

/// `what` describes the expected construct in the error.
const Type* parse_type(Parser& parser, std::string_view what = "a type");
/// Reads `a, b, c`, which is at least one type.
void parse_types(Parser& parser, Types& types);
/// Reads what follows an arrow: one type, or any number in parentheses.
void parse_result_types(Parser& parser, Types& types);
void parse_function_type(Parser& parser, Types& inputs, Types& results);
const Type* make_tensor_type(Parser& parser, std::string_view element,
                             std::span<const int64_t> dims);
const Type* make_function_type(Parser& parser, const Types& inputs, const Types& results);
/// Returns "f32" for "complex<f32>", and nothing for the name of a type that is not complex.
std::string_view complex_part(std::string_view name);
/// Spells a type for a message, leaving out the end of a large one.
std::string describe(const Type& type);

// attributes.cc

const Attribute* parse_attribute(Parser& parser);
/// Reads `{name = attribute, ...}`.
const Attribute* parse_dictionary(Parser& parser);
/// Reads a string and resolves its escapes.
std::string_view parse_string(Parser& parser);
/// Reads a keyword or a string.
std::string_view parse_name(Parser& parser);
/// Reads `@name`, and returns the name.
std::string_view parse_symbol(Parser& parser);
/// Reads an integer, or `true` or `false` as 1 or 0.
int64_t parse_integer_or_boolean(Parser& parser);
/// Reads `[1, 2, 3]`.
const Attribute* parse_integers(Parser& parser);

const Attribute* make_boolean(Parser& parser, bool value);
const Attribute* make_integer(Parser& parser, int64_t value);
const Attribute* make_integers(Parser& parser, std::span<const int64_t> values);
const Attribute* make_string(Parser& parser, std::string_view text);
const Attribute* make_opaque(Parser& parser, std::string_view description);
const Attribute* make_array(Parser& parser, std::span<const Attribute* const> items);
const Attribute* make_dictionary(Parser& parser, std::string_view kind, NamedAttributes entries);

/// Reads a list of attributes between `open` and `close`, each with `parse_item`.
inline const Attribute* parse_array(Parser& parser, char open, char close,
                                    const Attribute* (*parse_item)(Parser&)) {
  std::vector<const Attribute*> items;
  parser.scanner.list(open, close, [&] { items.push_back(parse_item(parser)); });
  return make_array(parser, items);
}

// elements.cc

/// Reads a number, and its type if one follows: `1`, `2.5 : f32`.
const Attribute* parse_number_attribute(Parser& parser);
/// Reads what follows the keyword `array`: `<i64: 1, 2>` or `<i64>`.
const Attribute* parse_dense_array(Parser& parser);
/// Reads what follows the keyword `dense`.
const Attribute* parse_dense(Parser& parser);
/// Reads what follows the keyword `dense_resource`.
const Attribute* parse_dense_resource(Parser& parser);
/// Reads the `{-# ... #-}` section, after its opening token.
void parse_resources(Parser& parser);
/// Gives each `dense_resource` its elements, once the whole text has been read.
void resolve_resources(Parser& parser);

// dialect_attributes.cc

/// How an attribute is written where its kind is known, and so without its `#dialect.name`.
struct AttributeSyntax;

/// Finds a row of the table in dialect_attributes.cc, or returns null.
const AttributeSyntax* find_attribute_syntax(std::string_view name);
const Attribute* parse_attribute(Parser& parser, const AttributeSyntax& syntax);
/// Reads an attribute that starts with '#': a dialect's attribute, or an alias.
const Attribute* parse_dialect_attribute(Parser& parser);
/// Adds an attribute to a list, or its fields if operation.h says that it is flattened.
void add_flattened(Parser& parser, AttributeList& list, NamedAttribute attribute);

// shardy_attributes.cc

const Attribute* parse_sdy_mesh(Parser& parser);
const Attribute* parse_sdy_sharding(Parser& parser);
/// Reads `{"x", "y":(1)2}`.
const Attribute* parse_sdy_axes(Parser& parser);
/// Reads the `(1)2` that makes an axis a sub-axis.
const Attribute* parse_sdy_sub_axis(Parser& parser);
/// Reads `{"x"}: 0->1`.
const Attribute* parse_sdy_all_to_all_parameter(Parser& parser);

}  // namespace hlod::mlir::text
