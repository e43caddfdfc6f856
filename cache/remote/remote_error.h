#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>

namespace hlod::cache::remote {

using Clock = std::chrono::steady_clock;

/// Why a remote did not serve. The message is fit for logs, so it never quotes a value that might
/// be a secret, nor free text from a server.
class RemoteError : public std::runtime_error {
 public:
  enum Kind {
    permanent,    ///< Settings or permissions are wrong. Another try would fare no better.
    not_created,  ///< The remote does not exist, but an upload would make it.
    transient,    ///< It failed, and may work at the next try.
    timed_out,    ///< It used up its time.
    bad_entry,    ///< It works, but holds something that must not be used.
  };

  template <class... Args>
  RemoteError(Kind kind, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)), kind_(kind) {}

  Kind kind() const { return kind_; }
  bool is_retryable() const { return kind_ == transient || kind_ == timed_out; }

 private:
  Kind kind_;
};

/// How long to leave a remote alone after so many failures in a row.
inline Clock::duration backoff_after(int failures) {
  return std::chrono::milliseconds(250) * (1 << std::clamp(failures, 0, 6));
}

}  // namespace hlod::cache::remote
