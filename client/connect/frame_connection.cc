#include "client/connect/frame_connection.h"

#include <pthread.h>
#include <sys/stat.h>
#include <xxh_x86dispatch.h>

#include <atomic>

#include "proto/protocol.h"

namespace hlod::client {
namespace {

constexpr std::chrono::milliseconds kFrameTickInterval{50};
/// Most executables of single ops fit in this.
constexpr size_t kUsualAnswerBytes = 24 << 10;

std::atomic<FrameConnection*> idle_connection;
std::atomic<uint64_t> fork_count;

std::pair<dev_t, ino_t> identity_of(const Descriptor& descriptor) {
  struct stat status{};
  ::fstat(descriptor.get(), &status);
  return {status.st_dev, status.st_ino};
}

}  // namespace

FrameConnection::FrameConnection(Descriptor socket, const Endpoint& endpoint,
                                 uint64_t forks_before_use)
    : daemon_(peer_of(socket.get())),
      socket_identity_(identity_of(socket)),
      channel_(std::move(socket), kFrameTickInterval),
      endpoint_name_(endpoint.name()),
      forks_before_use_(forks_before_use) {
  channel_.take_files();
}

// Closing the socket would not hang up if a forked child still has a copy.
FrameConnection::~FrameConnection() { ::shutdown(channel_.socket().get(), SHUT_RDWR); }

void FrameConnection::watch_forks() {
  const auto close_in_child = [] {
    if (FrameConnection* inherited = idle_connection) {
      inherited->forget_socket_if_reassigned();
      inherited->channel_.socket() = {};
    }
  };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { ++fork_count; }, nullptr, close_in_child);
}

/// A program may close all of its descriptors, and then open a file that gets this one's number.
void FrameConnection::forget_socket_if_reassigned() {
  if (identity_of(channel_.socket()) != socket_identity_) channel_.socket().release();
}

std::unique_ptr<FrameConnection> FrameConnection::open(const Endpoint& endpoint) {
  watch_forks();
  const uint64_t forks = fork_count;
  Descriptor socket = endpoint.connect();
  if (!socket) return nullptr;
  return std::unique_ptr<FrameConnection>(new FrameConnection(std::move(socket), endpoint, forks));
}

std::unique_ptr<FrameConnection> FrameConnection::take_idle(const Endpoint& endpoint) {
  const uint64_t forks = fork_count;
  std::unique_ptr<FrameConnection> idle(idle_connection.exchange(nullptr));
  if (!idle) return nullptr;
  idle->forget_socket_if_reassigned();
  idle->forks_before_use_ = forks;
  const bool is_usable = idle->channel_.socket() && idle->endpoint_name_ == endpoint.name() &&
                         idle->user_ == ::geteuid();
  return is_usable ? std::move(idle) : nullptr;
}

void FrameConnection::keep_idle(std::unique_ptr<FrameConnection> connection) {
  if (fork_count != connection->forks_before_use_) return;
  FrameConnection* none = nullptr;
  if (idle_connection.compare_exchange_strong(none, connection.get())) {
    std::ignore = connection.release();
  }
}

bool FrameConnection::handshake(const Channel::Tick& tick) try {
  ::send(channel_.socket().get(), kFramesPreface.data(), kFramesPreface.size(), MSG_NOSIGNAL);
  const Frame hello = channel_.receive(tick);
  digest_secret_ = hello.head;
  return hello.kind == Frame::hello && digest_secret_.size() == kDigestSecretBytes;
} catch (const Channel::Closed&) {
  return false;
}

/// SHA-256 would take ten times as long as all the rest of a hit.
std::string FrameConnection::digest_of(std::string_view module) const {
  const XXH128_hash_t hash = XXH3_128bits_withSecret(module.data(), module.size(),
                                                     digest_secret_.data(), digest_secret_.size());
  return fmt::format("{:016x}{:016x} {}", hash.high64, hash.low64, module.size());
}

Frame FrameConnection::compile(v1::CompileRequest request, std::string_view module,
                               const Channel::Tick& tick, v1::Job& progress) {
  const bool asks_first = module.size() > protocol::kLargestUnasked && !request.no_cache() &&
                          request.describe_with_signature().empty();
  if (asks_first) {
    request.set_module_digest(digest_of(module));
    request.set_revision(protocol::revision_needed_by(request));
  }
  try {
    channel_.send(Frame::compile, request.SerializeAsString(), asks_first ? "" : module, tick);
  } catch (const Channel::Closed&) {
    // A daemon that turns a request away says why, and hangs up without reading it.
    return channel_.receive(tick);
  }
  // The first large allocation makes malloc sort all the blocks that a framework has just freed,
  // which takes as long as a hit. Allocating here overlaps that with the daemon's work.
  channel_.reserve(kUsualAnswerBytes);
  for (;;) {
    Frame frame = channel_.receive(tick);
    switch (frame.kind) {
      case Frame::send_module: channel_.send(Frame::module, {}, module, tick); break;
      case Frame::progress: progress.ParseFromString(frame.head); break;
      default: return frame;
    }
  }
}

}  // namespace hlod::client
