// Reading environment variables.
#pragma once

#include <cstdlib>
#include <string>

#include "support/error.h"
#include "support/text.h"

namespace hlod {

/// Returns the value of an environment variable, or "" if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Reads a variable that turns something on or off: 1, true, yes or on, or their opposites.
inline bool switch_from_environment(const char* name, bool otherwise) {
  const std::string text = lower_case(environment_variable(name));
  if (text.empty()) return otherwise;
  if (text == "1" || text == "true" || text == "yes" || text == "on") return true;
  if (text == "0" || text == "false" || text == "no" || text == "off") return false;
  fail(Fault::usage, "{} takes 1 or 0, not '{}'", name, text);
}

}  // namespace hlod
