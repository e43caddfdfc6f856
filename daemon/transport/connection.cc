#include "daemon/transport/connection.h"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>

#include "proto/endpoint.h"

namespace hlod::daemon {
namespace {

constexpr int kMostUnauthorized = 32;
constexpr std::chrono::seconds kUnauthorizedTimeout{5};
constexpr std::chrono::seconds kIdleTimeoutUnderLoad{1};

/// A connection may take three descriptors. That leaves a quarter of the limit for the workers and
/// the cache.
int most_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::clamp<rlim_t>(files.rlim_cur / 4, 8, 8192));
}

/// The peer's supplementary groups, as they were when it connected.
std::vector<gid_t> groups_of(int socket) {
  socklen_t size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  return groups;
}

}  // namespace

ConnectionManager::ConnectionManager(const Config& config, Counters& counters)
    : config_(config), counters_(counters), capacity_(most_connections()) {}

ConnectionManager::User& ConnectionManager::user(uid_t uid) {
  const std::lock_guard lock(mutex_);
  return users_[uid];
}

bool ConnectionManager::serves(int socket, uid_t uid, gid_t gid) const {
  if (Peer{uid}.is_admin() || std::ranges::count(config_.users, uid) > 0) return true;
  const std::optional<gid_t> group = config_.group;
  return group && (gid == group || std::ranges::count(groups_of(socket), *group) > 0);
}

ClientConnection::ClientConnection(ConnectionManager& manager, int socket) : manager_(manager) {
  const ucred peer = peer_of(socket);
  peer_ = {.uid = peer.uid, .pid = peer.pid};
  is_unauthorized_ = !manager_.serves(socket, peer.uid, peer.gid);
  if (is_unauthorized_) {
    // Anybody can connect, so after 100 warnings the rest are demoted.
    log(++manager_.counters_.refused_peers <= 100 ? Severity::warning : Severity::debug,
        "refused process {} of uid {}", peer.pid, peer.uid);
  }
  user_ = is_unauthorized_ ? &manager_.unauthorized_ : &manager_.user(peer.uid);
  const int most = is_unauthorized_ ? kMostUnauthorized : manager_.capacity_ / 4 * 3;
  should_drop_at_once_ = ++user_->connections > most && !peer_.is_admin();
  ++manager_.count_;
}

ClientConnection::~ClientConnection() {
  --manager_.count_;
  --user_->connections;
}

protocol::Forbidden ClientConnection::refusal() const {
  const std::optional<gid_t> group = manager_.config_.group;
  return protocol::Forbidden(fmt::format(
      "the daemon at {} does not serve uid {}: {}, or unset HLOD_ENDPOINT for a daemon of your own",
      manager_.config_.endpoint, peer_.uid,
      group ? fmt::format("join the group with gid {} and log in again", *group)
            : "ask its owner to add you to its \"users\""));
}

ClientConnection::Clock::duration ClientConnection::idle_time() const {
  return requests_ > 0 ? Clock::duration() : Clock::now() - idle_since_.load();
}

bool ClientConnection::should_close() const {
  if (manager_.serving_state == ServingState::closed) return true;
  if (requests_ > 0) return false;
  // A client that has just connected gets a moment to send its request, even while the daemon is
  // stopping.
  if (manager_.serving_state == ServingState::draining)
    return idle_time() >= std::chrono::milliseconds(kTickMilliseconds);
  if (is_unauthorized_) return idle_time() > kUnauthorizedTimeout;
  const bool is_under_load = manager_.is_saturated || manager_.count_ > manager_.capacity_ / 2;
  return is_under_load && idle_time() > kIdleTimeoutUnderLoad;
}

ClientConnection::Request::Request(ClientConnection& client) : client_(client) {
  if (client.is_unauthorized_) throw client.refusal();
  if (client.has_sent_request_.exchange(true) &&
      client.manager_.serving_state != ServingState::open) {
    throw protocol::Unavailable("the daemon is stopping");
  }
  if (const int most = client.manager_.capacity_ / 2; ++client.user_->requests > most) {
    --client.user_->requests;
    throw protocol::Busy(
        fmt::format("this user has {} requests under way, which is the limit", most), 1);
  }
  ++client.requests_;
}

ClientConnection::Request::~Request() {
  client_.idle_since_ = Clock::now();
  --client_.requests_;
  --client_.user_->requests;
}

bool has_hung_up(int socket) {
  pollfd events{.fd = socket};
  return ::poll(&events, 1, 0) > 0;
}

}  // namespace hlod::daemon
