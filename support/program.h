#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hlod {

/// Looks in `first_choice`, beside the running program, and on PATH. Empty if it is in none.
std::filesystem::path find_program(std::string_view name,
                                   const std::filesystem::path& first_choice = {});

/// A text that changes whenever the file is written or replaced. It is empty unless the path leads
/// to a regular file.
std::string file_stamp(const std::filesystem::path& path);

}  // namespace hlod
