// The names of daemons' sockets, and the identity of the process at a socket's other end.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <string>
#include <string_view>
#include "support/descriptor.h"

namespace hlod {

/// Where a daemon listens: a name in Linux's abstract socket namespace.
class Endpoint {
 public:
  /// Parses "@name", "unix:@name" or gRPC's "unix-abstract:name". Anything else is a usage error.
  static Endpoint parse(std::string_view text);

  /// Returns the default endpoint, which a client and the daemon that it starts both compute. It
  /// depends on the user, the Slurm job and the cache settings, and changes whenever `hlod` or its
  /// worker is rebuilt.
  static Endpoint private_for(const std::filesystem::path& hlod, std::string_view cache_dir,
                              std::string_view remote_cache);

  const std::string& name() const { return name_; }
  std::string text() const { return "@" + name_; }

  /// Returns 0, or the error number.
  int bind(int socket) const;

  /// Returns a connected socket that does not block, or an empty descriptor if nobody listens or
  /// the listener's queue is full. Either way it takes only a few microseconds.
  Descriptor connect() const;

  bool has_listener() const { return static_cast<bool>(connect()); }

 private:
  explicit Endpoint(std::string name) : name_(std::move(name)) {}

  std::string name_;
};

/// Whether HLOD_CONFIG, HLOD_CACHE_SIZE or HLOD_WORKER_MEMORY is set. Only a daemon that is started
/// from this environment obeys them, so they are part of the private name too.
bool environment_configures_daemon();

inline constexpr auto kNobody = static_cast<uid_t>(-1);

/// Returns the process at the other end, according to the kernel. Its uid is kNobody if the socket
/// is not connected.
ucred peer_of(int socket);

/// An abstract socket has no file permissions, so each end must check the other's user.
bool is_own_user_or_root(const ucred& peer);

}  // namespace hlod
