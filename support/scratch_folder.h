#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/descriptor.h"
#include "support/error.h"

namespace hlod {

/// A private folder for another vendor's program, which is removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory()
      : path_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "hlod-XXXXXX") {
    if (!::mkdtemp(path_.data())) {
      fail(Fault::environment, "cannot make a folder like {}: {}", path_, describe_errno());
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;

  ~TemporaryDirectory() {
    // A program that is being killed may yet make one more file.
    std::error_code error;
    for (int tries = 0; tries < 3; ++tries) std::filesystem::remove_all(path_, error);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace hlod
