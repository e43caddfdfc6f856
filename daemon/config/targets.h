#pragma once

#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/config.h"

namespace hlod::daemon {

/// The external targets, and which version of each one's compiler is installed.
/// Safe to call from any thread.
class Targets {
 public:
  explicit Targets(std::vector<ExternalTarget> targets);

  /// Null if there is none of that name.
  const ExternalTarget* find(std::string_view name) const;
  std::vector<std::string> names() const;

  /// What the target's version command prints. It is asked again once a file that the target's
  /// commands name has changed, and otherwise often enough to take a twentieth of the time, or
  /// once a minute. So a call may wait, for up to 30 s. Throws if the command fails.
  std::string version(const ExternalTarget& target);

 private:
  struct Answer {
    std::mutex mutex;
    std::string files;
    std::chrono::steady_clock::time_point good_until;
    std::string version;
    std::exception_ptr failure;
  };

  std::vector<ExternalTarget> targets_;
  std::map<std::string, Answer> answers_;
};

/// The whole environment of a target's commands when they run in `folder`: a fixed one, with the
/// target's own variables in place of any of the same names.
std::vector<std::string> environment_of(const ExternalTarget& target, const std::string& folder);

struct SplitFlags {
  std::vector<std::string> allowed;
  std::vector<std::string> ignored;
};

/// Keeps their order, which may matter to a compiler. A malformed flag is Fault::usage.
SplitFlags split_flags(const ExternalTarget& target, std::span<const std::string> flags);

}  // namespace hlod::daemon
