#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/shape.h"
#include "compiler/read/hlo_text/scanner.h"

// The values of constants in text: "{{1, 2}, {3, -inf}}".
namespace hlod::hlo {

/// Appends the bytes of one element.
void parse_element(Scanner& scanner, ElementType element, std::string& bytes);
std::string print_element(ElementType element, const char* bytes);

/// Parses nested braces into row-major elements.
std::string parse_array(Scanner& scanner, const Shape& shape);
std::string print_array(const Shape& shape, std::string_view bytes);

}  // namespace hlod::hlo
