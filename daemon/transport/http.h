// Serves HTTP/1.1 on the daemon's own socket, through libmicrohttpd.
#pragma once

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Serves one non-blocking socket, and returns when the connection has ended.
void serve_http(const Descriptor& connection, ClientConnection& client, Service& service);

}  // namespace hlod::daemon
