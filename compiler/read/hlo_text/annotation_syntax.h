// The text of the annotations that change no value: shardings, frontend attributes and donations.
// Each function reads the value of one attribute, and refuses what it cannot parse.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/read/hlo_text/scanner.h"
#include "compiler/read/module_builder.h"

namespace hlod::hlo {

/// Parses "{devices=[2,1]<=[2]}", or a tuple such as "{{replicated}, {manual}}".
Shardings parse_shardings(std::string_view text);

/// Parses `{name="value", other={raw text}}`.
FrontendAttributes parse_frontend_attributes(std::string_view text);

/// Parses a module's input_output_alias, "{ {0}: (1, {}, may-alias) }", or its buffer_donor,
/// "{ (1, {}) }".
std::vector<Donation> parse_donations(Scanner& scanner);

}  // namespace hlod::hlo
