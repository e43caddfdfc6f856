// Serves compiles to hlod's own clients, as the frames of proto/channel.h.
#pragma once

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "support/descriptor.h"

namespace hlod::daemon {

/// Answers one compile after another on the calling thread, and returns when the connection ends.
void serve_frames(Descriptor socket, ClientConnection& client, Service& service);

}  // namespace hlod::daemon
