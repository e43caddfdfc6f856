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
class Trouble : public std::runtime_error {
 public:
  enum Kind {
    refusal,    ///< Settings or permissions are wrong. Another try would fare no better.
    unmade,     ///< The remote does not exist, but an upload would make it.
    outage,     ///< It failed, and may work at the next try.
    stall,      ///< It used up its time.
    bad_entry,  ///< It works, but holds something that must not be used.
  };

  template <class... Args>
  Trouble(Kind kind, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)), kind_(kind) {}

  Kind kind() const { return kind_; }
  bool may_pass() const { return kind_ == outage || kind_ == stall; }

 private:
  Kind kind_;
};

/// How long to leave a remote alone after so many failures in a row.
inline Clock::duration rest_after(int failures) {
  return std::chrono::milliseconds(250) * (1 << std::clamp(failures, 0, 6));
}

}  // namespace hlod::cache::remote
