// Parses and prints an instruction's attributes in HLO text, such as "dimensions={0,1}". The table
// in compiler/ir/spelling.cc says which syntax each attribute has.
#pragma once

#include <string>

#include "compiler/ir/module.h"

namespace hlod::hlo {

class ModuleBuilder;
class Scanner;
struct Spelling;

/// Parses what follows "key=". Where a key covers several attributes, it sets them all.
void parse_attribute(Scanner& scanner, const Spelling& spelling, ModuleBuilder& builder,
                     Attributes& attributes);

/// Prints each attribute as ", key=value". It also accepts invalid attributes, because error
/// messages quote them.
std::string print_attributes(const Instruction& instruction);

}  // namespace hlod::hlo
