// Parses and prints what HLO text says of a custom call that is for a handler.
#pragma once

#include <string>
#include <string_view>

#include "compiler/read/foreign_calls.h"
#include "compiler/read/hlo_text/scanner.h"

namespace hlod::hlo {

/// Parses what follows "key=" into `call`. It returns false, and reads nothing, for any other key
/// than those of the API version, the side effect, the operands' layouts and the aliases.
bool parse_foreign_attribute(Scanner& scanner, std::string_view key, StatedCall& call);

/// Parses a string in quotes, and resolves its escapes, which are those of C.
std::string parse_c_string(Scanner& scanner);

/// Returns the layout of each array and token in the text of a shape, or of a list of shapes.
std::vector<Ints> parse_layouts(std::string_view shapes);

/// Prints a foreign call from its shape on. `operands` is what goes between the parentheses.
std::string print_foreign_call(const Computation& computation, const Instruction& call,
                               std::string_view operands);

/// Prints a foreign call's attributes for a message. XLA's syntax needs the operands' shapes, so
/// this numbers the arrays in layouts and aliases as ForeignCall does.
std::string summarize_foreign_call(const Instruction& call);

}  // namespace hlod::hlo
