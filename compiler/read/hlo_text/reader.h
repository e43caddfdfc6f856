// Reads HLO text, as XLA prints it or a person writes it, into hlod's IR.
#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Like read_module(), for input that is known to be HLO text.
Module read_text(std::string_view text, int partitions = 0);

}  // namespace hlod::hlo
