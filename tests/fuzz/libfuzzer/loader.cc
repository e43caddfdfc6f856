// Loads executables, and never runs them: an executable is code, and is trusted as code is.

#include "proto/hlox.h"
#include "runtime/exec/executable.h"
#include "tests/fuzz/libfuzzer/refusal.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace hlod;
  const std::string_view input(data, size);
  if (looks_like_hlox(input)) {
    fuzz::allow_refusal([&] { Executable(std::string(input)); });
    return 0;
  }
  // Other bytes become sections of a sound container, since a checksum would stop every mutation.
  static const std::string code(4096, '\xcc');
  static const std::string constants(4096, '\0');
  fuzz::allow_refusal(
      [&] { Executable(write_hlox({.program = input, .code = code, .constants = constants})); });
  fuzz::allow_refusal([&] { decompress_module(input); });
  fuzz::allow_refusal([&] { carried_module({.constants = constants, .gapped_module = input}); });
  return 0;
}
