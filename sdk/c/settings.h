// The client settings that the C API and the PJRT plugin share.
#pragma once

#include "client/settings.h"

namespace hlod {

/// Reads the settings from the environment, and points them at the daemon that was installed with
/// this library. For PREFIX/lib/libhlod.so, that is PREFIX/bin/hlod.
client::Settings library_settings();

}  // namespace hlod
