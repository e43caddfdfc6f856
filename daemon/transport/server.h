// Accepts connections on the daemon's socket, and hands each to the transport for its protocol.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <vector>

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "daemon/transport/http.h"
#include "proto/endpoint.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Returns a listening socket, or an empty descriptor if another socket has that name.
Descriptor listen_at(const Endpoint& endpoint);

/// Accepts connections, and recognizes frames, gRPC and HTTP/1.1 by their first bytes.
///
/// The thread that accepts a connection also serves it, so a hit in frames or HTTP never changes
/// threads. Threads are reused, and a new one starts only when no other is left to accept.
class Server {
 public:
  /// The socket must block.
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
  void add_thread();
  void accept_and_serve();
  Descriptor accept();
  void serve(Descriptor connection, HttpServer& http);

  Descriptor socket_;
  Service& service_;
  ConnectionManager connections_;

  std::mutex mutex_;
  std::condition_variable changed_;
  int threads_ = 0;
  std::vector<pthread_t> accepting_;
  bool has_accepted_ = false;
};

}  // namespace hlod::daemon
