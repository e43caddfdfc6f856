// External targets, which another vendor's compiler serves. See docs/neuron.md.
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

/// Knows the external targets, and which version of each one's compiler is installed. Thread-safe.
class Targets {
 public:
  explicit Targets(std::vector<ExternalTarget> targets);

  /// Null if there is none of that name.
  const ExternalTarget* find(std::string_view name) const;
  std::vector<std::string> names() const;

  /// Returns what the target's version command prints, and throws if it fails. The answer is reused
  /// for 20 times as long as the command took, up to a minute, or until a file that the target's
  /// commands name changes. A call may block for up to 30 s.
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

/// Returns the complete environment for a target's commands when they run in `folder`. That is a
/// fixed set of variables, which the target's own variables override.
std::vector<std::string> environment_of(const ExternalTarget& target, const std::string& folder);

struct SplitFlags {
  std::vector<std::string> allowed;
  std::vector<std::string> ignored;
};

/// Splits flags into those that the target allows and the rest. It keeps their order, which may
/// matter to a compiler. A malformed flag is Fault::usage.
SplitFlags split_flags(const ExternalTarget& target, std::span<const std::string> flags);

}  // namespace hlod::daemon
