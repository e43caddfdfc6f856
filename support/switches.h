#pragma once

#include <algorithm>
#include <cctype>
#include <string>

#include "support/error.h"
#include "support/text.h"

namespace hlod {

/// Reads a variable that turns something on or off: 1, true, yes or on, or their opposites.
inline bool switch_from_environment(const char* name, bool otherwise) {
  std::string text = environment_variable(name);
  if (text.empty()) return otherwise;
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  if (text == "1" || text == "true" || text == "yes" || text == "on") return true;
  if (text == "0" || text == "false" || text == "no" || text == "off") return false;
  fail(Fault::usage, "{} takes 1 or 0, not '{}'", name, text);
}

}  // namespace hlod
