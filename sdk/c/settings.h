#pragma once

#include "client/settings.h"

namespace hlod {

/// The environment's settings, with the daemon that belongs to this library: that of
/// PREFIX/lib/libhlod.so is PREFIX/bin/hlod.
client::Settings library_settings();

}  // namespace hlod
