// Lets a caller name a large module by its digest, in place of sending it.
#pragma once

#include <optional>
#include <shared_mutex>
#include <string>
#include <unordered_map>

#include "daemon/jobs/caller.h"

namespace hlod::daemon {

/// Leads from claims to requests. A *claim* is the digest of a user, a request's options and its
/// `module_digest`. That is the caller's own word, so it counts only once the same user has sent a
/// module with it, and is never stored. Thread-safe.
class Claims {
 public:
  /// The turn to send a claim's module. The other callers with that claim wait for its end.
  class Turn {
   public:
    /// Waits while another caller has the turn. This one then has none, and should look again.
    Turn(Claims& claims, const std::string& claim, const Caller& caller);
    Turn(const Turn&) = delete;
    ~Turn();

    explicit operator bool() const { return is_held_; }

   private:
    Claims& claims_;
    const std::string& claim_;
    bool is_held_ = false;
  };

  /// Returns the digest of the request that the claim stands for.
  std::optional<std::string> find(const std::string& claim);
  void add(const std::string& claim, const std::string& request);

 private:
  using Clock = std::chrono::steady_clock;
  using Requests = std::unordered_map<std::string, std::string>;

  std::shared_mutex requests_mutex_;
  Requests newer_, older_;

  std::mutex turns_mutex_;
  std::condition_variable turn_ended_;
  std::unordered_map<std::string, Clock::time_point> turns_;  // When each began.
};

}  // namespace hlod::daemon
