// Accepts connections on the daemon's socket, and hands each to the transport for its protocol.
#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "daemon/transport/event_loop.h"
#include "proto/endpoint.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Returns a listening socket, or an empty descriptor if another socket has that name.
Descriptor listen_at(const Endpoint& endpoint);

/// Accepts connections, and recognizes frames, gRPC and HTTP/1.1 by their first bytes.
///
/// A connection in frames waits in the event loop, and has a thread only while a request is being
/// answered. The libraries for the other two need a thread for as long as a connection lasts.
class Server {
 public:
  Server(Descriptor socket, const Config& config, Service& service);
  ~Server();

  const ConnectionManager& connections() const { return connections_; }

  /// Whether the daemon is healthy, and either has accepted a connection since the last call or
  /// could accept one now.
  bool is_serving();

  /// Closes the socket, and waits for the requests in progress. After `grace`, it interrupts them.
  /// If systemd also holds the socket, new clients wait there for the next daemon.
  void drain(std::chrono::duration<double> grace);

 private:
  struct Session;
  using Sessions = std::list<Session>;

  void accept();
  void resume_accepting();
  void tick();
  void close_idle_sessions();
  void serve(Sessions::iterator session);
  bool serve_next(Session& session);
  void end(Sessions::iterator session);

  Service& service_;
  ConnectionManager connections_;
  const Descriptor timer_;
  EventLoop::Handler on_connection_ = [this] { accept(); };
  EventLoop::Handler on_timer_ = [this] { tick(); };

  std::mutex mutex_;  // A request on an open connection never takes it.
  Descriptor socket_;
  Sessions sessions_;
  bool has_accepted_ = false;

  EventLoop loop_;  // Its threads end before anything that they use.
};

}  // namespace hlod::daemon
