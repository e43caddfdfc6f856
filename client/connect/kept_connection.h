#pragma once

#include <sys/types.h>

#include <memory>

#include "client/connect/http.h"
#include "support/descriptor.h"

namespace hlod::client {

/// A connection that libcurl made, and on which a daemon has answered. Making one costs as much as
/// the rest of a hit, so a process keeps one for its next request. libcurl 7.88 cannot use an
/// abstract socket twice, so this class speaks the little HTTP that the daemon does.
class KeptConnection {
 public:
  KeptConnection(Descriptor socket, std::string socket_name);
  KeptConnection(const KeptConnection&) = delete;
  ~KeptConnection();

  /// How often this process has forked, since the first call.
  static uint64_t forks();
  /// No child may hold a kept connection, since the daemon must see a hang-up when its caller dies.
  /// So one that was in use during a fork is dropped, and a later child closes its copy.
  static void keep(std::unique_ptr<KeptConnection> connection, uint64_t forks_before_use);
  /// Gives nothing unless it is still open, leads to that name, and was made as the present user.
  static std::unique_ptr<KeptConnection> take(const std::string& socket_name);

  HttpAnswer ask(const HttpPost& post) const;

 private:
  /// A program may close all its descriptors, and get this one's number for a file.
  void forget_socket_if_lost();

  Descriptor socket_;
  const std::string socket_name_;
  const std::pair<dev_t, ino_t> identity_;
  const uid_t user_ = ::geteuid();
};

}  // namespace hlod::client
