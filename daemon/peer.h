// The identity of a client.
#pragma once

#include <unistd.h>

namespace hlod::daemon {

/// The process at the other end of a connection, as the kernel tells it.
struct Peer {
  uid_t uid = ::geteuid();
  pid_t pid = 0;

  /// Whether it may stop the daemon, and see and cancel every user's jobs.
  bool is_admin() const { return uid == ::geteuid() || uid == 0; }
};

}  // namespace hlod::daemon
