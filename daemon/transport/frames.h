// Serves compiles to hlod's own clients, as the frames of proto/channel.h.
#pragma once

#include "daemon/service.h"
#include "daemon/transport/connection.h"
#include "proto/channel.h"

namespace hlod::daemon {

/// The daemon's side of one connection. Call `greet` and then `serve_request` each time that the
/// socket is readable, until one returns false or throws Channel::Closed.
class FrameServer {
 public:
  /// The socket stays the caller's.
  FrameServer(int socket, ClientConnection& client, Service& service);
  ~FrameServer() { channel_.socket().release(); }

  bool greet();
  bool serve_request();

 private:
  Frame receive();
  void answer(Frame frame);
  std::string fetch_module();
  void send_progress(const v1::Job& job);
  void send_failure(const std::exception& error);
  void send(Frame::Kind kind, std::string_view head = {}, std::string_view body = {});
  Channel::Tick timeout_for(size_t bytes) const;

  Channel channel_;
  ClientConnection& client_;
  Service& service_;
  CallContext context_;
};

}  // namespace hlod::daemon
