// Serves HTTP/1.1 on the daemon's own socket, through libmicrohttpd.
#pragma once

#include <memory>

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Serves one connection at a time, on the calling thread.
class HttpServer {
 public:
  explicit HttpServer(Service& service);
  ~HttpServer();

  /// Returns when the connection has ended. The socket must not block.
  void serve(Descriptor connection, ClientConnection& client);

 private:
  class Engine;

  Service& service_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace hlod::daemon
