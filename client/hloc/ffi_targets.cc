#include "client/hloc/ffi_targets.h"

#include <dlfcn.h>

#include <filesystem>

#include "runtime/ffi/registry.h"
#include "support/error.h"

namespace hlod::hloc {

void load_ffi_target(const std::string& flag) {
  const size_t equals = flag.find('=');
  if (equals == 0 || equals == flag.npos || equals + 1 == flag.size()) {
    fail(Fault::usage, "--ffi-target is '{}', but must be NAME=LIBRARY or NAME=LIBRARY:SYMBOL",
         flag);
  }
  const std::string name = flag.substr(0, equals), rest = flag.substr(equals + 1);
  const size_t colon = rest.find_last_of(":/");
  const bool names_symbol = colon != rest.npos && rest[colon] == ':';
  const std::string path = names_symbol ? rest.substr(0, colon) : rest;
  const std::string symbol = names_symbol ? rest.substr(colon + 1) : name;

  // Given a bare file name, dlopen would search the system's folders and not the current one.
  void* const library = dlopen((std::filesystem::current_path() / path).c_str(), RTLD_NOW);
  void* const handler = library ? dlsym(library, symbol.c_str()) : nullptr;
  if (!handler) refuse("the FFI handler of {} cannot be loaded: {}", name, dlerror());
  ffi::register_target(name, {.execute = reinterpret_cast<ffi::abi::Handler*>(handler)});
}

}  // namespace hlod::hloc
