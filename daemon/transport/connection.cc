#include "daemon/transport/connection.h"

#include <sys/resource.h>

#include <algorithm>

#include "proto/endpoint.h"

namespace hlod::daemon {
namespace {

constexpr int kMostStrangers = 32;
constexpr std::chrono::seconds kStrangersTime{5};
constexpr std::chrono::seconds kLongestSilenceInACrowd{1};

/// A connection takes two descriptors, and a third of them are left to the workers and the cache.
int most_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::clamp<rlim_t>(files.rlim_cur / 3, 8, 4096));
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

Door::Door(const Config& config, Counters& counters)
    : config_(config), counters_(counters), capacity_(most_connections()) {}

bool Door::serves(int socket, uid_t uid, gid_t gid) const {
  if (Peer{uid}.is_in_charge() || std::ranges::count(config_.users, uid) > 0) return true;
  const std::optional<gid_t> group = config_.group;
  return group && (gid == group || std::ranges::count(groups_of(socket), *group) > 0);
}

Visit::Visit(Door& door, int socket) : door_(door) {
  const ucred peer = peer_of(socket);
  peer_ = {.uid = peer.uid, .pid = peer.pid};
  is_stranger_ = !door_.serves(socket, peer.uid, peer.gid);
  if (is_stranger_) {
    // Anybody can connect, and must not be able to fill the log.
    log(++door_.counters_.refused_peers <= 100 ? Severity::warning : Severity::debug,
        "refused process {} of uid {}", peer.pid, peer.uid);
    is_one_too_many_ = ++door_.strangers_ > kMostStrangers;
  }
  ++door_.connections_;
}

Visit::~Visit() {
  --door_.connections_;
  if (is_stranger_) --door_.strangers_;
}

protocol::Forbidden Visit::refusal() const {
  const std::optional<gid_t> group = door_.config_.group;
  return protocol::Forbidden(fmt::format(
      "the daemon at {} does not serve uid {}: {}, or unset HLOD_ENDPOINT for a daemon of your own",
      door_.config_.endpoint, peer_.uid,
      group ? fmt::format("join the group with gid {} and log in again", *group)
            : "ask its owner to add you to its \"users\""));
}

Visit::Clock::duration Visit::quiet_time() const {
  return requests_ > 0 ? Clock::duration() : Clock::now() - quiet_since_.load();
}

bool Visit::is_over() const {
  if (door_.intake == Intake::closed) return true;
  if (requests_ > 0) return false;
  // A client that has just connected gets a moment to speak, even from a daemon that is stopping.
  if (door_.intake == Intake::draining)
    return quiet_time() >= std::chrono::milliseconds(kTickMilliseconds);
  if (is_stranger_) return quiet_time() > kStrangersTime;
  const bool is_crowded = door_.is_jammed || door_.connections_ > door_.capacity_ / 2;
  return is_crowded && quiet_time() > kLongestSilenceInACrowd;
}

Visit::Request::Request(Visit& visit) : visit_(visit) {
  if (visit.is_stranger_) throw visit.refusal();
  if (visit.has_asked_.exchange(true) && visit.door_.intake != Intake::open) {
    throw protocol::Unavailable("the daemon is stopping");
  }
  const std::lock_guard lock(visit.door_.mutex_);
  int& under_way = visit.door_.requests_[visit.peer_.uid];
  if (under_way >= visit.door_.capacity_ / 2) {
    throw protocol::Busy(
        fmt::format("this user has {} requests under way, which is the limit", under_way), 1);
  }
  ++under_way;
  ++visit.requests_;
}

Visit::Request::~Request() {
  visit_.quiet_since_ = Clock::now();
  --visit_.requests_;
  const std::lock_guard lock(visit_.door_.mutex_);
  --visit_.door_.requests_[visit_.peer_.uid];
}

}  // namespace hlod::daemon
