// Running someone else's program to its end.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "support/spawn.h"

namespace hlod {

struct Captured {
  int status = 0;  ///< As waitpid gives it.
  bool timed_out = false;
  std::string log;  ///< Both outputs, in UTF-8. Of a long one, only the last 256 KiB.

  /// The log's last lines, as the end of a message.
  std::string log_tail() const;
};

/// The program's input is empty, and its children are not waited for. Its process group is killed
/// if this process dies meanwhile, and in the end too if it has a session of its own. Without one,
/// this process must lead the group.
Captured capture(Command command, std::optional<std::chrono::seconds> limit = {});

/// Looks on PATH for a name that has no slash. Throws if it is not there.
std::filesystem::path find_program(const std::string& name);

}  // namespace hlod
