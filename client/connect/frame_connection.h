// The connection on which a client sends its compiles, as the frames of proto/channel.h.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <memory>
#include <string>

#include "proto/channel.h"
#include "proto/endpoint.h"
#include "proto/service.pb.h"

namespace hlod::client {

/// Connecting costs as much as the rest of a cache hit, so a process keeps one of these open
/// between its compiles.
class FrameConnection {
 public:
  /// Connects, and sends nothing yet. Returns null if nobody listens.
  static std::unique_ptr<FrameConnection> open(const Endpoint& endpoint);

  /// Takes the process's idle connection. Returns null unless there is one that leads to `endpoint`
  /// and was opened as the current user.
  static std::unique_ptr<FrameConnection> take_idle(const Endpoint& endpoint);

  /// Makes `connection` the process's idle connection, unless there is one already.
  ///
  /// The daemon must see a hang-up when its client dies, so no child process may hold a copy. A
  /// connection that was in use during a fork is therefore closed here, and a child that is forked
  /// later closes its copy.
  static void keep_idle(std::unique_ptr<FrameConnection> connection);

  FrameConnection(const FrameConnection&) = delete;
  ~FrameConnection();

  /// The process that is listening, according to the kernel.
  const ucred& daemon() const { return daemon_; }

  /// Returns whether the daemon agrees to serve this user in frames.
  bool handshake(const Channel::Tick& tick);

  /// Returns the frame that ends the request. Throws Channel::Closed if none comes. A large module
  /// is sent only if the daemon asks for it. The daemon's reports go to `progress`.
  Frame compile(v1::CompileRequest request, std::string_view module, const Channel::Tick& tick,
                v1::Job& progress);

 private:
  FrameConnection(Descriptor socket, const Endpoint& endpoint, uint64_t forks_before_use);

  static void watch_forks();
  void forget_socket_if_reassigned();
  std::string digest_of(std::string_view module) const;

  const ucred daemon_;
  const std::pair<dev_t, ino_t> socket_identity_;
  Channel channel_;
  const std::string endpoint_name_;
  const uid_t user_ = ::geteuid();
  uint64_t forks_before_use_;
  std::string digest_secret_;
};

}  // namespace hlod::client
