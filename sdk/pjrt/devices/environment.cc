#include "sdk/pjrt/devices/environment.h"

#include <fmt/core.h>

#include "runtime/abi/isa.h"
#include "runtime/exec/devices.h"
#include "support/environment.h"
#include "support/text.h"

namespace hlod::pjrt {

extern const char kSourceDigest[];  // The build defines it.

Level level() {
  const std::string given = environment_variable("HLOD_LEVEL");
  return given.empty() ? Level::automatic : parse_client_level(given);
}

const Target& target() {
  static const Target given = parse_target(environment_variable("HLOD_TARGET"));
  return given;
}

Residence residence() { return residence_of(target()); }

std::string platform_version() {
  return fmt::format("hlod {} (level {}, target {}, host {}, sources {})", HLOD_VERSION,
                     name(level()), as_utf8(to_string(target())), name(host_isa()), kSourceDigest);
}

}  // namespace hlod::pjrt
