#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// read_module(), for what is known to be binary.
Module read_proto(std::string_view bytes, int partitions = 0);

}  // namespace hlod::hlo
