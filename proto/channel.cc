#include "proto/channel.h"

#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>

#include "support/error.h"

namespace hlod {
namespace {

using Pieces = std::array<iovec, 3>;

iovec piece(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

/// Moves the bytes of `pieces` from `done` on through the socket, counting them in `done`.
template <class Transfer>
void pump(const Pieces& pieces, size_t& done, const Channel::Tick& tick, const Transfer& transfer) {
  while (done < pieces[0].iov_len + pieces[1].iov_len + pieces[2].iov_len) {
    Pieces rest = pieces;
    size_t skip = done;
    for (iovec& part : rest) {
      const size_t skipped = std::min(skip, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + skipped, part.iov_len - skipped};
      skip -= skipped;
    }
    msghdr message{.msg_iov = rest.data(), .msg_iovlen = rest.size()};
    if (const ssize_t moved = transfer(&message); moved > 0) {
      done += moved;
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      throw Channel::Closed();
    } else if (tick) {
      tick();
    }
  }
}

}  // namespace

Channel::Channel(Descriptor socket, std::chrono::microseconds tick_interval)
    : socket_(std::move(socket)) {
  const timeval interval{.tv_sec = tick_interval.count() / 1'000'000,
                         .tv_usec = tick_interval.count() % 1'000'000};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &interval, sizeof interval);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &interval, sizeof interval);
}

void Channel::send(Frame::Kind kind, std::string_view head, std::string_view body,
                   const Tick& tick) {
  Header header = {kind, head.size(), body.size()};
  size_t sent = 0;
  pump({iovec{&header, sizeof header}, piece(head), piece(body)}, sent, tick,
       [&](msghdr* message) { return ::sendmsg(socket_.get(), message, MSG_NOSIGNAL); });
}

Frame Channel::receive(const Tick& tick) {
  const auto read = [&](msghdr* message) { return ::recvmsg(socket_.get(), message, 0); };
  const iovec header{&header_, sizeof header_};
  pump({header}, received_, tick, read);

  const auto [kind, head_size, body_size] = header_;
  if (kind > Frame::failed || std::max(head_size, body_size) > INT32_MAX) throw Closed();
  incoming_.kind = static_cast<Frame::Kind>(kind);
  incoming_.head.resize(head_size);
  incoming_.body.resize(body_size);
  pump({header, piece(incoming_.head), piece(incoming_.body)}, received_, tick, read);

  received_ = 0;
  return std::exchange(incoming_, {});
}

std::array<Descriptor, 2> worker_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(Fault::environment, "cannot make a socket for a worker: {}", describe_errno());
  }
  // A module's kernels then go in one piece, without waiting for the reader.
  constexpr int kSendBuffer = 1 << 20;
  for (const int end : ends) {
    ::setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kSendBuffer, sizeof kSendBuffer);
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace hlod
