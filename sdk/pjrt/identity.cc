#include "sdk/pjrt/identity.h"

#include <fmt/core.h>

#include "runtime/abi/isa.h"
#include "sdk/pjrt/hooks.h"
#include "sdk/pjrt/target.h"
#include "support/environment.h"
#include "support/sha256.h"

namespace hlod::pjrt {

extern const char kSourceDigest[];  // Written by the build.

std::string identity() {
  return Sha256()
      .field("release", HLOD_VERSION)
      .field("sources", kSourceDigest)
      .field("converter", converter_version())
      .hex();
}

std::string platform_version() {
  const std::string level = environment_variable("HLOD_LEVEL");
  return fmt::format("hlod {} (level {}, target {}, host {}, plugin {})", HLOD_VERSION,
                     level.empty() ? "by default" : as_utf8(level), as_utf8(to_string(target())),
                     name(host_isa()), identity());
}

}  // namespace hlod::pjrt
