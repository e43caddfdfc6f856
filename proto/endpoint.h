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
  /// Takes "@name", "unix:@name" and gRPC's "unix-abstract:name". All else is a usage error.
  static Endpoint parse(std::string_view text);

  /// The default, on which a client and the daemon that it would start agree. It differs by user,
  /// by Slurm job, by the cache settings, and whenever `hlod` or the worker beside it is rebuilt.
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
/// from this environment heeds them, so they too shape its name.
bool environment_configures_daemon();

inline constexpr auto kNobody = static_cast<uid_t>(-1);

/// Who is at the other end, according to the kernel: kNobody if the socket is not connected.
ucred peer_of(int socket);

/// An abstract socket has no file permissions, so each end asks this of the other.
bool is_own_user_or_root(const ucred& peer);

}  // namespace hlod
