// Serves gRPC on the daemon's own socket.
#pragma once

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Serves one non-blocking socket, and returns when the connection has ended.
///
/// gRPC does not tell a call which user is at the other end. So each connection gets a server of
/// its own, which knows. A daemon with no gRPC clients never initializes the library.
void serve_grpc(const Descriptor& connection, ClientConnection& client, Service& service);

}  // namespace hlod::daemon
