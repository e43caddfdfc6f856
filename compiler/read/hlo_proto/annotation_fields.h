// The messages of the annotations that change no value: shardings, frontend attributes and
// donations. Each function takes a serialized message, and refuses one that it cannot read.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/read/module_builder.h"

namespace hlod::hlo {

Shardings read_shardings(std::string_view message);
FrontendAttributes read_frontend_attributes(std::string_view message);

/// Reads the parameters that a module's aliases and its donors name.
std::vector<Donation> read_donations(std::string_view aliases, std::string_view donors);

}  // namespace hlod::hlo
