// The errors of a remote cache, and how long to back off after them.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>

namespace hlod::cache::remote {

using Clock = std::chrono::steady_clock;

/// A failure of a remote cache. The message goes to the log, so it never quotes free text from a
/// server, or a value that might be a secret.
class RemoteError : public std::runtime_error {
 public:
  enum Kind {
    permanent,    ///< Settings or permissions are wrong, so a retry cannot help.
    not_created,  ///< The remote does not exist, but an upload would create it.
    transient,    ///< The operation failed, but a retry may work.
    timed_out,    ///< The operation made no progress, or too little.
    bad_entry,    ///< The remote works, but the entry must not be used.
  };

  template <class... Args>
  RemoteError(Kind kind, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)), kind_(kind) {}

  Kind kind() const { return kind_; }
  bool is_retryable() const { return kind_ == transient || kind_ == timed_out; }

 private:
  Kind kind_;
};

/// Returns how long to wait after this many consecutive failures.
inline Clock::duration backoff_after(int failures) {
  return std::chrono::milliseconds(250) * (1 << std::clamp(failures, 0, 6));
}

}  // namespace hlod::cache::remote
