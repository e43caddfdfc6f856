// The client's version, and the error for a daemon of an incompatible one.
#pragma once

#include <string_view>

namespace hlod::client {

/// This client's release, such as "0.1.0".
std::string_view version();

/// Throws an error that names both releases. `difference` completes "the daemon", as in "has no
/// method Jobs".
[[noreturn]] void raise_mismatch(std::string_view daemon_version, std::string_view difference);

}  // namespace hlod::client
