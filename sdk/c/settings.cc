#include "sdk/c/settings.h"

#include <dlfcn.h>

#include <filesystem>

namespace hlod {
namespace {

std::string own_program_dir() {
  Dl_info library;
  if (dladdr(reinterpret_cast<void*>(&library_settings), &library) == 0) return {};
  std::error_code moved_away;
  return std::filesystem::canonical(library.dli_fname, moved_away).parent_path().parent_path() /
         "bin";
}

// This is resolved when the library is loaded, because the library's path may be relative, and the
// program may change its working directory later.
const std::string kProgramDir = own_program_dir();

}  // namespace

client::Settings library_settings() {
  client::Settings settings = client::Settings::from_environment();
  settings.program_dir = kProgramDir;
  return settings;
}

}  // namespace hlod
