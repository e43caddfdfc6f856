#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/canonical.h"
#include "compiler/read/read.h"
#include "support/error.h"
#include "tests/catch.h"

namespace hlod::hlo {

inline std::string entry(std::string_view body) {
  return "HloModule test\nENTRY main {\n" + std::string(body) + "\n}\n";
}

inline Module read_canonical(std::string_view bytes) {
  Module module = read_module(bytes);
  canonicalize(module);
  return module;
}

inline std::string digest(std::string_view bytes) {
  return canonical_digest(read_canonical(bytes));
}

inline const Instruction& root(const Module& module) { return module.entry()[module.entry().root]; }

/// The message with which a module is refused, or "accepted".
inline std::string refusal(std::string_view bytes) {
  try {
    read_module(bytes);
    return "accepted";
  } catch (const Error& error) {
    if (error.fault() != Fault::refused) throw;
    return error.what();
  }
}

}  // namespace hlod::hlo
