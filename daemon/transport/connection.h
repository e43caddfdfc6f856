// Who may connect, and for how long: the rules that HTTP and gRPC share.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <unordered_map>

#include "daemon/config/config.h"
#include "daemon/counters.h"
#include "daemon/peer.h"
#include "proto/protocol.h"

namespace hlod::daemon {

enum class Intake {
  open,
  draining,  ///< Requests that have begun may finish.
  closed,
};

/// How often a quiet connection asks whether its visit is over.
inline constexpr int kTickMilliseconds = 100;
/// Every connection is closed after so long a silence, unless it is waiting for an answer.
inline constexpr std::chrono::seconds kLongestSilence{60};

/// What all connections have in common. Each costs a thread, so none may linger at others' expense.
class Door {
 public:
  Door(const Config& config, Counters& counters);

  /// How many connections may be open at once. One user's requests may take half of them.
  int capacity() const { return capacity_; }
  int connections() const { return connections_; }

  std::atomic<Intake> intake = Intake::open;
  std::atomic<bool> is_jammed = false;  ///< For want of a thread or a descriptor, nobody gets in.

 private:
  friend class Visit;

  bool serves(int socket, uid_t uid, gid_t gid) const;

  const Config& config_;
  Counters& counters_;
  const int capacity_;
  std::atomic<int> connections_ = 0;
  std::atomic<int> strangers_ = 0;
  std::mutex mutex_;
  std::unordered_map<uid_t, int> requests_;  // Those under way.
};

/// One connection. Safe on any thread.
class Visit {
 public:
  using Clock = std::chrono::steady_clock;

  Visit(Door& door, int socket);
  Visit(const Visit&) = delete;
  ~Visit();

  const Door& door() const { return door_; }
  const Peer& peer() const { return peer_; }

  /// A stranger is a peer who is not served, and stays only to be told so.
  bool is_stranger() const { return is_stranger_; }
  protocol::Forbidden refusal() const;
  /// So many strangers are being told that this one is not.
  bool is_one_too_many() const { return is_one_too_many_; }

  /// Whether to hang up now.
  bool is_over() const;
  Clock::duration quiet_time() const;

  /// Lives while a request is under way.
  class Request {
   public:
    /// Throws the refusal for a stranger, protocol::Busy for a user with too many requests, and
    /// protocol::Unavailable once the daemon is stopping, unless it is the connection's first.
    explicit Request(Visit& visit);
    Request(const Request&) = delete;
    ~Request();

   private:
    Visit& visit_;
  };

 private:
  Door& door_;
  Peer peer_;
  bool is_stranger_ = false;
  bool is_one_too_many_ = false;
  std::atomic<bool> has_asked_ = false;
  std::atomic<int> requests_ = 0;
  std::atomic<Clock::time_point> quiet_since_ = Clock::now();
};

}  // namespace hlod::daemon
