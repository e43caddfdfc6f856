#include "daemon/systemd.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <cstddef>

#include "support/error.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

constexpr int kFeedsPerTimeout = 4;
/// After draining, the daemon still needs time to write out the cache.
constexpr double kSecondsToExit = 30;

std::string endpoint_of(int socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  const std::string name(address.sun_path, size - offsetof(sockaddr_un, sun_path));
  return as_utf8(name[0] == '\0' ? "@" + name.substr(1) : name.substr(0, name.find('\0')));
}

}  // namespace

Systemd::Systemd(bool on_demand) : on_demand_(on_demand) {
  if (on_demand) return;
  sockets_ = sd_listen_fds(/*unset_environment=*/1);
  if (uint64_t timeout = 0; sd_watchdog_enabled(/*unset_environment=*/1, &timeout) > 0) {
    feeding_seconds_ = static_cast<double>(timeout) / 1e6 / kFeedsPerTimeout;
  }
}

Descriptor Systemd::take_socket(std::string& endpoint) {
  if (sockets_ == 0) return {};
  // Only a Unix socket tells who its peer is.
  if (std::exchange(sockets_, 0) != 1 ||
      sd_is_socket(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, /*listening=*/1) <= 0) {
    fail(Fault::usage, "the socket unit must have one ListenStream=@NAME, and Accept=no");
  }
  Descriptor socket(SD_LISTEN_FDS_START);
  ::fcntl(socket.get(), F_SETFL, ::fcntl(socket.get(), F_GETFL) & ~O_NONBLOCK);
  endpoint = endpoint_of(socket.get());
  return socket;
}

void Systemd::ready(const std::string& endpoint) const {
  notify("READY=1\nSTATUS=Listening at " + endpoint);
}

void Systemd::stopping(double drain_seconds) const {
  notify(fmt::format("STOPPING=1\nSTATUS=Finishing requests\nEXTEND_TIMEOUT_USEC={:.0f}",
                     (drain_seconds + kSecondsToExit) * 1e6));
}

void Systemd::notify(const std::string& state) const {
  if (!on_demand_) sd_notify(/*unset_environment=*/0, state.c_str());
}

}  // namespace hlod::daemon
