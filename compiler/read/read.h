#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// Reads HLO text or a serialized HloModuleProto, bare or inside an HloProto, and returns the
/// verified module. Any other bytes are refused, with the cause and the place.
Module read_module(std::string_view bytes);

}  // namespace hlod::hlo
