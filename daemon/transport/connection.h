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

enum class ServingState {
  open,
  draining,  ///< Requests that have begun may finish.
  closed,
};

/// How often a quiet connection asks whether its visit is over.
inline constexpr int kTickMilliseconds = 100;
/// Every connection is closed after so long a silence, unless it is waiting for an answer.
inline constexpr std::chrono::seconds kIdleTimeout{60};

/// What all connections have in common. Each costs a thread, so none may linger at others' expense.
class ConnectionManager {
 public:
  ConnectionManager(const Config& config, Counters& counters);

  /// How many connections may be open at once. One user's requests may take half of them.
  int capacity() const { return capacity_; }
  int count() const { return count_; }

  std::atomic<ServingState> serving_state = ServingState::open;
  std::atomic<bool> is_saturated =
      false;  ///< For want of a thread or a descriptor, nobody gets in.

 private:
  friend class ClientConnection;

  bool serves(int socket, uid_t uid, gid_t gid) const;

  const Config& config_;
  Counters& counters_;
  const int capacity_;
  std::atomic<int> count_ = 0;
  std::atomic<int> unauthorized_count_ = 0;
  std::mutex mutex_;
  std::unordered_map<uid_t, int> requests_;  // Those under way.
};

/// One connection. Safe on any thread.
class ClientConnection {
 public:
  using Clock = std::chrono::steady_clock;

  ClientConnection(ConnectionManager& manager, int socket);
  ClientConnection(const ClientConnection&) = delete;
  ~ClientConnection();

  const ConnectionManager& manager() const { return manager_; }
  const Peer& peer() const { return peer_; }

  /// A stranger is a peer who is not served, and stays only to be told so.
  bool is_unauthorized() const { return is_unauthorized_; }
  protocol::Forbidden refusal() const;
  /// So many strangers are being told that this one is not.
  bool should_drop_at_once() const { return should_drop_at_once_; }

  /// Whether to hang up now.
  bool should_close() const;
  Clock::duration idle_time() const;

  /// Lives while a request is under way.
  class Request {
   public:
    /// Throws the refusal for a stranger, protocol::Busy for a user with too many requests, and
    /// protocol::Unavailable once the daemon is stopping, unless it is the connection's first.
    explicit Request(ClientConnection& client);
    Request(const Request&) = delete;
    ~Request();

   private:
    ClientConnection& client_;
  };

 private:
  ConnectionManager& manager_;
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
