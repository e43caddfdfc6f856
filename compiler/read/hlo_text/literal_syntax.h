// Parses and prints the elements of constants in HLO text, such as "{{1, 2}, {3, -inf}}".
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/shape.h"
#include "compiler/read/hlo_text/scanner.h"

namespace hlod::hlo {

/// Parses one element, and appends its bytes.
void parse_element(Scanner& scanner, ElementType element, std::string& bytes);
std::string print_element(ElementType element, const char* bytes);

/// Parses nested braces into row-major elements.
std::string parse_array(Scanner& scanner, const Shape& shape);
std::string print_array(const Shape& shape, std::string_view bytes);

}  // namespace hlod::hlo
