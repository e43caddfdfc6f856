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

/// An empty descriptor if another socket has the name.
Descriptor listen_at(const Endpoint& endpoint);

/// Accepts connections, and tells gRPC from HTTP/1.1 by the first bytes.
///
/// The thread that accepts an HTTP connection also answers it, so a request never changes threads.
/// Threads are reused, and one is started only when none is left to accept.
class Server {
 public:
  /// The socket must block.
  Server(Descriptor socket, const Config& config, Service& service);
  ~Server();

  const ConnectionManager& connections() const { return connections_; }

  /// Whether the daemon is healthy, and has let clients in since the last call, or would now.
  bool is_serving();

  /// Closes the socket, and waits for the requests under way, interrupting them after `grace`.
  /// If systemd holds the socket too, new clients wait there for the next daemon.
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
