#pragma once

#include "daemon/fleet/listener.h"
#include "daemon/transport/connection.h"

struct MHD_Daemon;

namespace hlod::daemon {

/// Serves /healthz and /metrics, and nothing else, as plain HTTP on TCP. A kubelet has no
/// certificate to show, and neither it nor Prometheus reaches an abstract socket.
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
