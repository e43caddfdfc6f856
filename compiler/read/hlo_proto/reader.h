// Reads a serialized HloModuleProto, or an HloProto that holds one, into hlod's IR.
#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Like read_module(), for input that is known to be a proto.
Module read_proto(std::string_view bytes, int partitions = 0);

}  // namespace hlod::hlo
