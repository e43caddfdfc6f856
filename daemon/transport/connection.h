// Decides who may connect, and when to close a connection. Every transport uses these rules.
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

enum class ServingState {
  open,
  draining,  ///< Requests that have begun may finish.
  closed,
};

/// How often an idle connection checks whether it should close.
inline constexpr int kTickMilliseconds = 100;
/// A connection is closed after it has been idle this long. Waiting for an answer does not count as
/// idle.
inline constexpr std::chrono::seconds kIdleTimeout{60};

/// The state and limits that all connections share. Idle ones are closed early when
/// room runs short.
class ConnectionManager {
 public:
  ConnectionManager(const Config& config, Counters& counters);

  /// How many connections may be open at once. One user may have three quarters of
  /// them, with requests in progress on half.
  int capacity() const { return capacity_; }
  int count() const { return count_; }

  std::atomic<ServingState> serving_state = ServingState::open;
  std::atomic<bool> is_saturated = false;  ///< There is no room or descriptor to accept with.

 private:
  friend class ClientConnection;

  struct User {
    std::atomic<int> connections = 0;
    std::atomic<int> requests = 0;  // Those in progress.
  };

  User& user(uid_t uid);
  bool serves(int socket, uid_t uid, gid_t gid) const;

  const Config& config_;
  Counters& counters_;
  const int capacity_;
  std::atomic<int> count_ = 0;
  User unauthorized_;  // All who are not served.
  std::mutex mutex_;
  std::unordered_map<uid_t, User> users_;
};

/// One client's connection. Thread-safe.
class ClientConnection {
 public:
  using Clock = std::chrono::steady_clock;

  ClientConnection(ConnectionManager& manager, int socket);
  ClientConnection(const ClientConnection&) = delete;
  ~ClientConnection();

  const ConnectionManager& manager() const { return manager_; }
  const Peer& peer() const { return peer_; }

  /// An unauthorized client stays connected only long enough to be told that it is refused.
  bool is_unauthorized() const { return is_unauthorized_; }
  protocol::Forbidden refusal() const;
  /// Whether its user, or all unauthorized clients together, have too many connections already.
  bool should_drop_at_once() const { return should_drop_at_once_; }

  /// Whether the daemon should close this connection now.
  bool should_close() const;
  Clock::duration idle_time() const;

  /// Marks a request as in progress for as long as it exists.
  class Request {
   public:
    /// Throws protocol::Forbidden for an unauthorized client, and protocol::Busy for a user with
    /// too many requests. If the daemon is stopping, it throws protocol::Unavailable, except for a
    /// connection's first request.
    explicit Request(ClientConnection& client);
    Request(const Request&) = delete;
    ~Request();

   private:
    ClientConnection& client_;
  };

 private:
  ConnectionManager& manager_;
  ConnectionManager::User* user_;
  Peer peer_;
  bool is_unauthorized_ = false;
  bool should_drop_at_once_ = false;
  std::atomic<bool> has_sent_request_ = false;
  std::atomic<int> requests_ = 0;
  std::atomic<Clock::time_point> idle_since_ = Clock::now();
};

/// Whether the peer has closed its socket. One that has only shut down its sending side has not,
/// and still gets its answer.
bool has_hung_up(int socket);

}  // namespace hlod::daemon
