#include "proto/channel.h"

#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>

#include <fcntl.h>
#include "support/error.h"

namespace hlod {
namespace {

using Pieces = std::array<iovec, 3>;

iovec piece(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

/// A frame's buffers are filled this much at a time, so a header alone commits little memory.
constexpr size_t kReceiveStep = 1 << 20;

/// Drives the system calls that send or receive one frame, and ticks between them.
class Transfer {
 public:
  Transfer(const Descriptor& socket, const Channel::Tick& tick, std::chrono::microseconds interval)
      : socket_(socket.get()), tick_(tick), interval_(interval) {}

  // These move the bytes of `pieces` that follow the first `done`, and add their progress to it.
  void write(const Pieces& pieces, size_t& done) {
    run(pieces, done, [&](msghdr* message) { return ::sendmsg(socket_, message, MSG_NOSIGNAL); });
  }
  void read(const Pieces& pieces, size_t& done) {
    run(pieces, done, [&](msghdr* message) { return ::recvmsg(socket_, message, 0); });
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class SystemCall>
  void run(const Pieces& pieces, size_t& done, const SystemCall& system_call) {
    while (done < pieces[0].iov_len + pieces[1].iov_len + pieces[2].iov_len) {
      // A peer that trickles bytes never lets a call time out, so the clock is checked too.
      if (Clock::now() - last_tick_ >= interval_) tick();
      Pieces rest = pieces;
      size_t skip = done;
      for (iovec& part : rest) {
        const size_t skipped = std::min(skip, part.iov_len);
        part = {static_cast<char*>(part.iov_base) + skipped, part.iov_len - skipped};
        skip -= skipped;
      }
      msghdr message{.msg_iov = rest.data(), .msg_iovlen = rest.size()};
      if (const ssize_t moved = system_call(&message); moved > 0) {
        done += moved;
      } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
        tick();
      } else {
        throw Channel::Closed();
      }
    }
  }

  void tick() {
    if (tick_) tick_();
    last_tick_ = Clock::now();
  }

  const int socket_;
  const Channel::Tick& tick_;
  const std::chrono::microseconds interval_;
  Clock::time_point last_tick_ = Clock::now();
};

}  // namespace

Channel::Channel(Descriptor socket, std::chrono::microseconds tick_interval)
    : socket_(std::move(socket)), tick_interval_(tick_interval) {
  const timeval interval{.tv_sec = tick_interval.count() / 1'000'000,
                         .tv_usec = tick_interval.count() % 1'000'000};
  ::fcntl(socket_.get(), F_SETFL, 0);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &interval, sizeof interval);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &interval, sizeof interval);
}

void Channel::send(Frame::Kind kind, std::string_view head, std::string_view body,
                   const Tick& tick) {
  Header header{kind, head.size(), body.size()};
  size_t sent = 0;
  Transfer(socket_, tick, tick_interval_)
      .write({iovec{&header, sizeof header}, piece(head), piece(body)}, sent);
}

Channel::Header Channel::peek(const Tick& tick) {
  Transfer(socket_, tick, tick_interval_).read({iovec{&header_, sizeof header_}}, received_);
  const auto [kind, head_size, body_size] = header_;
  if (kind >= Frame::kind_count || std::max(head_size, body_size) > INT32_MAX) throw Closed();
  return header_;
}

Frame Channel::receive(const Tick& tick) {
  const auto [kind, head_size, body_size] = peek(tick);
  incoming_.kind = kind;
  incoming_.head.reserve(head_size);
  incoming_.body.reserve(body_size);
  Transfer transfer(socket_, tick, tick_interval_);
  while (received_ < sizeof header_ + head_size + body_size) {
    const size_t goal = std::min(received_ - sizeof header_ + kReceiveStep, head_size + body_size);
    incoming_.head.resize(std::min(goal, head_size));
    incoming_.body.resize(goal - incoming_.head.size());
    transfer.read({iovec{&header_, sizeof header_}, piece(incoming_.head), piece(incoming_.body)},
                  received_);
  }
  received_ = 0;
  return std::exchange(incoming_, {});
}

std::array<Descriptor, 2> worker_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(Fault::environment, "cannot make a socket for a worker: {}", describe_errno());
  }
  // With this buffer, a module's kernels can be sent without waiting for the reader.
  constexpr int kSendBuffer = 1 << 20;
  for (const int end : ends) {
    ::setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kSendBuffer, sizeof kSendBuffer);
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace hlod
