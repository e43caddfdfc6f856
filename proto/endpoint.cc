#include "proto/endpoint.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "support/environment.h"
#include "support/error.h"
#include "support/sha256.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = sizeof(sockaddr_un::sun_path) - 1;
constexpr const char* kConfigVariable = "HLOD_CONFIG";
constexpr std::array kDaemonVariables = {kConfigVariable, "HLOD_CACHE_SIZE", "HLOD_WORKER_MEMORY"};

void add_file(Sha256& hash, const fs::path& file) {
  struct stat facts{};
  ::stat(file.c_str(), &facts);  // A missing file hashes as zeros.
  hash.field("inode", static_cast<int64_t>(facts.st_ino))
      .field("size", facts.st_size)
      .field("seconds", facts.st_mtim.tv_sec)
      .field("nanoseconds", facts.st_mtim.tv_nsec);
}

int with_address(const auto& call, int socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, kLongestName);
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  return call(socket, reinterpret_cast<const sockaddr*>(&address), size);
}

}  // namespace

bool environment_configures_daemon() {
  return std::ranges::any_of(kDaemonVariables, [](const char* variable) {
    return !environment_variable(variable).empty();
  });
}

Endpoint Endpoint::parse(std::string_view text) {
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  for (const std::string_view prefix : {"@", "unix:@", "unix-abstract:"}) {
    if (!text.starts_with(prefix)) continue;
    const std::string_view name = text.substr(prefix.size());
    if (name.empty() || name.size() > kLongestName || std::ranges::any_of(name, is_control)) break;
    return Endpoint(std::string(name));
  }
  fail(Fault::usage,
       "'{}' is not an endpoint: write @NAME or unix-abstract:NAME, where NAME has 1 to {} "
       "printable characters",
       text, kLongestName);
}

Endpoint Endpoint::private_for(const fs::path& hlod, std::string_view cache_dir,
                               std::string_view remote_cache) {
  std::error_code missing;
  Sha256 hash;
  add_file(hash, hlod);
  add_file(hash, fs::canonical(hlod, missing).replace_filename("hlod-worker"));
  if (cache_dir.empty()) {
    // These decide where the default cache is.
    hash.field("home", environment_variable("HOME"));
    hash.field("cache home", environment_variable("XDG_CACHE_HOME"));
  } else {
    hash.field("cache", (fs::absolute(cache_dir, missing) / "").lexically_normal().native());
  }
  hash.field("remote cache", remote_cache).field("job", environment_variable("SLURM_JOB_ID"));
  for (const char* variable : kDaemonVariables) {
    const std::string value = environment_variable(variable);
    if (value.empty()) continue;
    // A config file is identified by its inode, size and time, so the spelling of its path does not
    // matter.
    if (variable == kConfigVariable) {
      add_file(hash, value);
    } else {
      hash.field(variable, value);
    }
  }
  return Endpoint(fmt::format("hlod-{}-{:.16}", ::geteuid(), hash.hex()));
}

int Endpoint::bind(int socket) const {
  return with_address(::bind, socket, name_) == 0 ? 0 : errno;
}

Descriptor Endpoint::connect() const {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) fail(Fault::environment, "cannot make a socket: {}", describe_errno());
  return with_address(::connect, socket.get(), name_) == 0 ? std::move(socket) : Descriptor();
}

ucred peer_of(int socket) {
  ucred peer{.pid = 0, .uid = kNobody, .gid = kNobody};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

bool is_own_user_or_root(const ucred& peer) { return peer.uid == ::geteuid() || peer.uid == 0; }

}  // namespace hlod
