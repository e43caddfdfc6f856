#include "client/connect/kept_connection.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <charconv>

#include "proto/protocol.h"

namespace hlod::client {
namespace {

/// Holds the head, and the whole of most answers.
constexpr size_t kFirstRead = 24 << 10;
constexpr std::string_view kEndOfHead = "\r\n\r\n";

std::atomic<KeptConnection*> kept_connection;

std::pair<dev_t, ino_t> identity_of(int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  return {status.st_dev, status.st_ino};
}

/// Moves the bytes of one request, and lets its caller look up from each wait.
struct Wire {
  int socket;
  const HttpPost& post;

  /// Repeats a send or a receive until it moves something. Gives 0 for a hang-up.
  size_t transfer(short readiness, const auto& call) const {
    for (;;) {
      const ssize_t moved = call();
      if (moved >= 0) return moved;
      if (errno != EAGAIN && errno != EINTR) return 0;
      const auto longest = std::chrono::ceil<std::chrono::milliseconds>(post.tick());
      pollfd event{.fd = socket, .events = readiness};
      ::poll(&event, 1, static_cast<int>(longest.count()));
    }
  }

  bool send(std::array<std::string_view, 3> pieces) const {
    for (;;) {
      std::array<iovec, 3> vectors{};
      msghdr message{.msg_iov = vectors.data()};
      for (const std::string_view piece : pieces) {
        if (piece.empty()) continue;
        vectors[message.msg_iovlen++] = {const_cast<char*>(piece.data()), piece.size()};
      }
      if (message.msg_iovlen == 0) return true;
      size_t sent = transfer(
          POLLOUT, [&] { return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT); });
      if (sent == 0) return false;
      for (std::string_view& piece : pieces) {
        const size_t gone = std::min(sent, piece.size());
        piece.remove_prefix(gone);
        sent -= gone;
      }
    }
  }

  /// Reads more of `bytes`, and adds that to `filled`. Gives false for a hang-up.
  bool receive(std::string& bytes, size_t& filled) const {
    const size_t got = transfer(POLLIN, [&] {
      return ::recv(socket, bytes.data() + filled, bytes.size() - filled, MSG_DONTWAIT);
    });
    filled += got;
    return got > 0;
  }
};

std::optional<int32_t> number_after(std::string_view label, std::string_view head) {
  const size_t at = head.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  int32_t number = -1;
  std::from_chars(head.data() + at + label.size(), head.data() + head.size(), number);
  return number < 0 ? std::nullopt : std::optional(number);
}

}  // namespace

KeptConnection::KeptConnection(Descriptor socket, std::string socket_name)
    : socket_(std::move(socket)),
      socket_name_(std::move(socket_name)),
      identity_(identity_of(socket_.get())) {}

// Closing would not hang up if another thread has forked meanwhile.
KeptConnection::~KeptConnection() { ::shutdown(socket_.get(), SHUT_RDWR); }

uint64_t KeptConnection::forks() {
  static std::atomic<uint64_t> count;
  const auto close_in_child = [] {
    if (KeptConnection* inherited = kept_connection) {
      inherited->forget_socket_if_lost();
      inherited->socket_ = {};
    }
  };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { ++count; }, nullptr, close_in_child);
  return count;
}

void KeptConnection::keep(std::unique_ptr<KeptConnection> connection, uint64_t forks_before_use) {
  if (forks() != forks_before_use) return;
  KeptConnection* none = nullptr;
  if (kept_connection.compare_exchange_strong(none, connection.get())) {
    std::ignore = connection.release();
  }
}

std::unique_ptr<KeptConnection> KeptConnection::take(const std::string& socket_name) {
  std::unique_ptr<KeptConnection> taken(kept_connection.exchange(nullptr));
  if (!taken) return nullptr;
  taken->forget_socket_if_lost();
  pollfd hang_up{.fd = taken->socket_.get(), .events = POLLIN};
  const bool is_open = taken->socket_ && ::poll(&hang_up, 1, 0) == 0;
  if (!is_open || taken->socket_name_ != socket_name || taken->user_ != ::geteuid()) return nullptr;
  return taken;
}

void KeptConnection::forget_socket_if_lost() {
  if (identity_of(socket_.get()) != identity_) socket_.release();
}

HttpAnswer KeptConnection::ask(const HttpPost& post) const {
  const Wire wire{socket_.get(), post};
  const auto [first, second] = post.body;
  const std::string request =
      fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {}\r\nContent-Length: {}{}",
                  post.path, protocol::kProtobufType, first.size() + second.size(), kEndOfHead);
  if (!post.approve(wire.socket) || !wire.send({request, first, second})) {
    return {HttpAnswer::hung_up};
  }

  // The first large block makes malloc sort all that the framework has just freed, which takes as
  // long as a hit. So that block is taken now, while the daemon works.
  std::string bytes(kFirstRead, '\0');
  size_t filled = 0;
  size_t end_of_head = std::string::npos;
  while (end_of_head == std::string::npos) {
    if (!wire.receive(bytes, filled)) return {HttpAnswer::hung_up};
    end_of_head = std::string_view(bytes.data(), filled).find(kEndOfHead);
  }
  const std::string_view head(bytes.data(), end_of_head + kEndOfHead.size());
  const auto status = number_after("HTTP/1.1 ", head);
  const auto size = number_after("\r\nContent-Length: ", head);
  if (!status || !size || filled > head.size() + *size ||
      head.find(protocol::kProtobufType) == std::string_view::npos) {
    return {HttpAnswer::garbled};
  }

  filled -= head.size();
  bytes.resize(head.size() + *size);
  bytes.erase(0, head.size());
  while (filled < bytes.size()) {
    if (!wire.receive(bytes, filled)) return {HttpAnswer::hung_up};
  }
  return {HttpAnswer::whole, *status, std::move(bytes)};
}

}  // namespace hlod::client
