#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// read_module(), for what is known to be text.
Module read_text(std::string_view text, int partitions = 0);

}  // namespace hlod::hlo
