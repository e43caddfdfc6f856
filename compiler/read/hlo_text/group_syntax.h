// Parses and prints the replica groups of a collective in HLO text.
#pragma once

#include <string>

#include "compiler/ir/groups.h"
#include "compiler/read/hlo_text/scanner.h"

namespace hlod::hlo {

/// Parses groups in any of XLA's three spellings: "{{0,2},{1,3}}", "[2,2]<=[2,2]T(1,0)" or
/// "mesh['x'=2,'y'=2] {'x'}".
Groups parse_groups(Scanner& scanner);
std::string print_groups(const Groups& groups);

}  // namespace hlod::hlo
