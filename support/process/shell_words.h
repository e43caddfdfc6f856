// Splits a command line into arguments without running a shell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hlod {

/// Splits a line at blanks and takes off its quotes and backslashes, as a POSIX shell would.
/// Nothing is expanded: $, `, *, ~ and the like stay text. An open quote is Fault::usage.
std::vector<std::string> split_shell_words(std::string_view line);

}  // namespace hlod
