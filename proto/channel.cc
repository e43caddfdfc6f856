#include "proto/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>

#include "support/blocking.h"
#include "support/error.h"

namespace hlod {
namespace {

using Pieces = std::array<iovec, 3>;

iovec piece(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

/// A frame's buffers are filled this much at a time, so a header alone commits little memory.
constexpr size_t kReceiveStep = 1 << 20;

/// The control message that passes one descriptor.
struct PassedFile {
  size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int descriptor = -1;

  void attach_to(msghdr& message) {
    message.msg_control = this;
    message.msg_controllen = CMSG_LEN(sizeof(int));
  }
};
static_assert(offsetof(PassedFile, descriptor) == sizeof(cmsghdr));

struct TooManyInFlight : std::exception {};

/// Drives the system calls that send or receive one frame, and ticks between them.
class Transfer {
 public:
  Transfer(const Descriptor& socket, const Channel::Tick& tick, std::chrono::microseconds interval)
      : socket_(socket.get()), tick_(tick), interval_(interval) {}

  // These move the bytes of `pieces` that follow the first `done`, and add their progress to it.
  void write(const Pieces& pieces, size_t& done, const Descriptor* file = nullptr) {
    run(pieces, done, POLLOUT, [&](msghdr& message) {
      PassedFile passed{.descriptor = file ? file->get() : -1};
      if (file && done == 0) passed.attach_to(message);
      const ssize_t sent = ::sendmsg(socket_, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno == ETOOMANYREFS) throw TooManyInFlight();
      return sent;
    });
  }
  void read(const Pieces& pieces, size_t& done, Descriptor* file = nullptr) {
    run(pieces, done, POLLIN, [&](msghdr& message) {
      PassedFile passed;
      if (file) passed.attach_to(message);
      const ssize_t received = ::recvmsg(socket_, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
      if (!file || received <= 0) return received;
      if (passed.descriptor >= 0) *file = Descriptor(passed.descriptor);
      if (message.msg_flags & MSG_CTRUNC) {
        fail(Fault::environment, "cannot receive an executable: too many files are open");
      }
      return received;
    });
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <class SystemCall>
  void run(const Pieces& pieces, size_t& done, short events, const SystemCall& system_call) {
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
      if (const ssize_t moved = system_call(message); moved > 0) {
        done += moved;
      } else if (moved < 0 && errno == EAGAIN) {
        wait_for(events);
      } else {
        throw Channel::Closed();
      }
    }
  }

  /// A blocking recvmsg would also wake, in vain, each time that the other end reads something.
  void wait_for(short events) {
    about_to_block();
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(interval_).count();
    pollfd socket{.fd = socket_, .events = events};
    while (::poll(&socket, 1, milliseconds > 0 ? static_cast<int>(milliseconds) : -1) <= 0) tick();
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
    : socket_(std::move(socket)), tick_interval_(tick_interval) {}

void Channel::send(Frame::Kind kind, std::string_view head, std::string_view body,
                   const Tick& tick) {
  Header header{kind, head.size(), body.size()};
  size_t sent = 0;
  Transfer(socket_, tick, tick_interval_)
      .write({iovec{&header, sizeof header}, piece(head), piece(body)}, sent);
}

bool Channel::send_file(Frame::Kind kind, std::string_view head, const Descriptor& file,
                        const Tick& tick) try {
  Header header{kind, head.size(), 0};
  size_t sent = 0;
  Transfer(socket_, tick, tick_interval_)
      .write({iovec{&header, sizeof header}, piece(head)}, sent, &file);
  return true;
} catch (const TooManyInFlight&) {
  return false;
}

Channel::Header Channel::peek(const Tick& tick) {
  Transfer(socket_, tick, tick_interval_)
      .read({iovec{&header_, sizeof header_}}, received_, takes_files_ ? &incoming_.file : nullptr);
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
