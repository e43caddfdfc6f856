// Reading and writing whole files, and temporary directories.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hlod {

/// Reads a file, or a pipe to its end. A wrong path is Fault::refused; a failing disk is
/// Fault::environment. The message names the path.
std::string read_file(const std::filesystem::path& path);

/// Writes a file so that it has either its old contents or the new ones, even if the process dies
/// midway. It does not call fsync. A symbolic link is followed, and a device or pipe is written in
/// place.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

/// Returns the path of the running program.
std::filesystem::path this_program();

/// A new directory that only this user can enter. The destructor removes it and all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace hlod
