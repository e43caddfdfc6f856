#include "support/process/program.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

fs::path program_in(const fs::path& directory, std::string_view name) {
  std::error_code missing;
  const fs::path program = fs::absolute(directory / name, missing);
  const bool found = !directory.empty() && fs::is_regular_file(program, missing) &&
                     ::access(program.c_str(), X_OK) == 0;
  return found ? program : fs::path();
}

}  // namespace

fs::path find_program(std::string_view name, const fs::path& first_choice) {
  fs::path program = program_in(first_choice, name);
  if (program.empty()) program = program_in(this_program().parent_path(), name);
  if (!program.empty()) return program;

  std::istringstream path(environment_variable("PATH"));
  for (std::string directory; program.empty() && std::getline(path, directory, ':');) {
    program = program_in(directory, name);
  }
  return program;
}

fs::path find_on_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string path = environment_variable("PATH");
  std::istringstream folders(path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path program = fs::path(folder) / name;
    std::error_code absent;
    if (program.is_absolute() && is_regular_file(program, absent) &&
        ::access(program.c_str(), X_OK) == 0) {
      return program;
    }
  }
  fail(Fault::environment, "cannot start {}: it is not on PATH ({})", name, path);
}

std::string file_stamp(const fs::path& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return "";
  return fmt::format("{} {} {} {}.{}\n", file.st_dev, file.st_ino, file.st_size,
                     file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

}  // namespace hlod
