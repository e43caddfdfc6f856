// Starts child processes, and waits for them.
#pragma once

#include <sys/types.h>

#include <fcntl.h>
#include <array>
#include <string>
#include <string_view>
#include <vector>
#include "support/descriptor.h"
#include "support/error.h"

namespace hlod {

/// Stands for /dev/null in Command::descriptors.
inline constexpr int kDevNull = -1;

/// For a child whose behaviour must not depend on this process's PATH.
inline constexpr std::string_view kStandardPath = "PATH=/usr/local/bin:/usr/bin:/bin";

struct Command {
  std::string program;
  std::vector<std::string> arguments;    ///< From argv[0] on.
  std::vector<std::string> environment;  ///< Each is "NAME=value", and overrides this process's.
  std::vector<int> descriptors;  ///< These become the child's 0, 1, 2 and so on. It gets no others.
  std::string directory = "/";
  bool own_session = true;           ///< Otherwise it joins this process's group.
  bool inherits_environment = true;  ///< Otherwise it has only `environment`.
};

/// Starts a child with default signal handling. It uses posix_spawn and no shell, so it is safe and
/// fast in a large process with many threads.
pid_t spawn(const Command& command);

/// Waits for a child to exit, and returns its wait status. That is 0 in a process that ignores
/// SIGCHLD, because the kernel then discards the status.
int wait_for_exit(pid_t child);

/// Describes a wait status, such as "was killed by signal 11 (SIGSEGV)".
std::string describe_exit(int status);

/// Both ends of a new pipe, which are closed on exec.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      fail(Fault::environment, "cannot make a pipe: {}", describe_errno());
    }
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

}  // namespace hlod
