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

/// Each attribute as ", key=value". They need not be valid, since messages quote them.
std::string print_attributes(const Instruction& instruction);

}  // namespace hlod::hlo
