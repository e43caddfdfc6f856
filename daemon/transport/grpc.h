#pragma once

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Speaks gRPC on a socket that does not block, and returns when the connection has ended.
///
/// gRPC does not tell a call who its peer is. So each connection has a server of its own, which
/// knows. A daemon with no gRPC clients never starts the library.
void serve_grpc(const Descriptor& connection, ClientConnection& client, Service& service);

}  // namespace hlod::daemon
