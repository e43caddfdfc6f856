// The warning about repeated recompiles. See docs/why.md.
#pragma once

#include "client/settings.h"
#include "proto/service.pb.h"

namespace hlod::client {

/// Counts this process's recompiles by cause, and warns once when a cause has come up often enough.
void note_recompile(const v1::Recompile& recompile, const Settings& settings);

}  // namespace hlod::client
