// Finds programs, and notices when their files change.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hlod {

/// Looks for a program in the directory `first_choice`, then beside the running program, then on
/// PATH. Returns an empty path if it is in none of them.
std::filesystem::path find_program(std::string_view name,
                                   const std::filesystem::path& first_choice = {});

/// Finds a command as a shell would: a name without a slash is looked up in the absolute
/// directories of PATH. Throws if it is not there.
std::filesystem::path find_on_path(const std::string& name);

/// Returns a string that changes whenever the file is written or replaced. It is empty unless the
/// path leads to a regular file.
std::string file_stamp(const std::filesystem::path& path);

}  // namespace hlod
