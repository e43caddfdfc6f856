#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace hlod {

inline constexpr int kDevNull = -1;

/// For a child whose behaviour must not depend on this process's PATH.
inline constexpr std::string_view kStandardPath = "PATH=/usr/local/bin:/usr/bin:/bin";

struct Command {
  std::string program;
  std::vector<std::string> arguments;    ///< From argv[0] on.
  std::vector<std::string> environment;  ///< "NAME=value", replacing what this process has.
  std::vector<int> descriptors;          ///< The child's 0, 1, 2 and so on. It gets no others.
  std::string directory = "/";
  bool own_session = true;           ///< Otherwise it joins this process's group.
  bool inherits_environment = true;  ///< Otherwise it has only `environment`.
};

/// Starts a child with default signal handling. It takes no shell and no fork, so it is safe and
/// quick in a large process with many threads.
pid_t spawn(const Command& command);

}  // namespace hlod
