#pragma once

#include <string>

// All that shapes an executable on the caller's side, besides the program and its options.
namespace hlod::pjrt {

/// A digest of the plugin's sources, and of the release of jaxlib that converts programs for it.
std::string identity();

/// Frameworks put this in the keys under which they store executables. So beside the identity, it
/// has the settings that they know nothing of.
std::string platform_version();

}  // namespace hlod::pjrt
