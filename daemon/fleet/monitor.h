// The TCP port for health checks and metrics.
#pragma once

#include "daemon/fleet/listener.h"
#include "daemon/transport/connection.h"

struct MHD_Daemon;

namespace hlod::daemon {

/// Serves only /healthz and /metrics, as plain HTTP on TCP. It exists because a kubelet has no
/// client certificate, and neither a kubelet nor Prometheus can reach an abstract socket.
class Monitor {
 public:
  /// `listener` may be null.
  Monitor(const Address& address, Service& service, const ConnectionManager& connections,
          const Listener* listener);
  Monitor(const Monitor&) = delete;
  ~Monitor();

 private:
  struct Page {
    unsigned status;
    std::string text;
  };
  Page page(std::string_view method, std::string_view path);

  Service& service_;
  const ConnectionManager& connections_;
  const Listener* listener_;
  MHD_Daemon* server_;
};

}  // namespace hlod::daemon
