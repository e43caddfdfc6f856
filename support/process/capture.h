// Runs another program to completion, and collects its output.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "support/process/spawn.h"

namespace hlod {

struct Captured {
  int status = 0;  ///< The wait status.
  bool timed_out = false;
  std::string log;  ///< The last 256 KiB of standard output and standard error, as UTF-8.

  /// Returns the log's last lines, worded to follow the start of an error message.
  std::string log_tail() const;
};

enum class Streams { both, output_only };

/// Runs `command` with empty input, and waits for it but not for its children. If this process dies
/// meanwhile, the kernel kills the command's process group. A command with its own session also has
/// its group killed when this returns. For any other, this process must be the leader of the group.
Captured capture(Command command, std::optional<std::chrono::seconds> limit = {},
                 Streams streams = Streams::both);

}  // namespace hlod
