#include "sdk/collectives/neighbourhood.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <thread>

#include "proto/endpoint.h"
#include "sdk/collectives/failures.h"

namespace hlod::collectives {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

Deadline in_time(std::chrono::microseconds time) { return std::chrono::steady_clock::now() + time; }
bool has_passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

void wait_to_read(std::span<pollfd> sockets, Deadline deadline) {
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  ::poll(sockets.data(), sockets.size(),
         static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000)));
}

void wait_to_read(const Descriptor& socket, Deadline deadline) {
  pollfd wait{.fd = socket.get(), .events = POLLIN};
  wait_to_read({&wait, 1}, deadline);
}

/// The one message on a new connection: the caller's rank, with the memory for the link.
struct Greeting {
  explicit Greeting(int32_t from = -1) : rank(from) {}

  bool send(const Descriptor& socket, int memory) {
    cmsghdr& header = *CMSG_FIRSTHDR(&message);
    header = {
        .cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(&header), &memory, sizeof memory);
    return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL) == sizeof rank;
  }

  /// Returns the memory, or an empty descriptor.
  Descriptor receive(const Descriptor& socket) {
    int memory = -1;
    if (::recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == sizeof rank &&
        CMSG_FIRSTHDR(&message)) {
      std::memcpy(&memory, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof memory);
    }
    return Descriptor(memory);
  }

  int32_t rank;
  iovec data{&rank, sizeof rank};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

/// One exchange with one neighbour. Each end first sends the signature of its collective.
class Conversation {
 public:
  Conversation(int rank, int peer, Link& link, const Handover& handover, const std::byte* operand,
               std::byte* result)
      : link(link), peer(peer), rank_(rank), own_signature_(handover.signature) {
    unsent_.push_back(std::as_bytes(std::span(&own_signature_, 1)));
    unread_.push_back(std::as_writable_bytes(std::span(&their_signature_, 1)));
    for (const auto& move : handover.moves(handover.sends, peer))
      unsent_.emplace_back(operand + move.from, handover.chunk_bytes);
    for (const auto& move : handover.moves(handover.receives, peer))
      unread_.emplace_back(result + move.to, handover.chunk_bytes);
  }

  bool is_over() const { return sent_ == unsent_.size() && read_ == unread_.size(); }

  /// Returns whether any byte has moved.
  bool advance() {
    const bool has_sent = advance(unsent_, sent_, &Link::write),
               has_read = advance(unread_, read_, &Link::read);
    if (read_ > 0 && their_signature_ != own_signature_) refuse_other_collective(rank_, peer);
    return has_sent || has_read;
  }

  Link& link;
  const int peer;

 private:
  template <class Bytes>
  bool advance(std::vector<Bytes>& pieces, size_t& done, size_t (Link::*move)(Bytes)) {
    if (done == pieces.size()) return false;
    const size_t count = (link.*move)(pieces[done]);
    pieces[done] = pieces[done].subspan(count);
    done += pieces[done].empty();
    return count > 0;
  }

  const int rank_;
  uint64_t own_signature_, their_signature_ = 0;
  std::vector<std::span<const std::byte>> unsent_;
  std::vector<std::span<std::byte>> unread_;
  size_t sent_ = 0, read_ = 0;
};

}  // namespace

Neighbourhood::Neighbourhood(const Roster& roster) : rank_(roster.rank) {
  // A rank's rings should fit in its share of the caches, and there is one for each pair of ranks.
  const size_t ring_bytes =
      std::clamp<size_t>((size_t{2} << 20) / (roster.neighbours.size() + 1), 32 << 10, 512 << 10);
  const auto door_of = [&](int rank) {
    return Endpoint::parse(fmt::format("@hlod-job-{}-{}", roster.session, rank));
  };
  const Deadline deadline = in_time(timeout());
  const Descriptor door(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (door_of(rank_).bind(door.get()) != 0 || ::listen(door.get(), SOMAXCONN) != 0) {
    fail(Fault::environment, "rank {} cannot wait for its neighbours: {}", rank_, describe_errno());
  }

  // Of two neighbours, the higher calls on the lower.
  for (const int peer : roster.neighbours) {
    if (peer > rank_) break;
    Descriptor socket;
    while (!(socket = door_of(peer).connect())) {
      if (has_passed(deadline)) fail_unanswered(rank_, peer);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    if (!is_own_user_or_root(peer_of(socket.get()))) {
      fail(Fault::environment, "another user listens at {}", door_of(peer).text());
    }
    const Descriptor memory(::memfd_create("hlod-link", MFD_CLOEXEC));
    if (!memory ||
        ::ftruncate(memory.get(), static_cast<off_t>(Link::memory_bytes(ring_bytes))) != 0) {
      fail(Fault::environment, "cannot share memory with another rank: {}", describe_errno());
    }
    if (!Greeting(rank_).send(socket, memory.get())) fail_lost(rank_, peer);
    links_.try_emplace(peer, std::move(socket), memory, ring_bytes, false);
  }
  for (const int awaited : roster.neighbours) {
    while (!has(awaited)) {
      if (has_passed(deadline)) fail_unanswered(rank_, awaited);
      wait_to_read(door, deadline);
      Descriptor socket(::accept4(door.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket || !is_own_user_or_root(peer_of(socket.get()))) continue;
      wait_to_read(socket, deadline);
      Greeting greeting;
      const Descriptor memory = greeting.receive(socket);
      if (memory && std::ranges::binary_search(roster.neighbours, greeting.rank)) {
        links_.try_emplace(greeting.rank, std::move(socket), memory, ring_bytes, true);
      }
    }
  }
}

/// All the conversations go on by turns, since a ring holds only a part of what must pass.
void Neighbourhood::exchange(std::span<const int> peers, const Handover& handover,
                             const std::byte* operand, std::byte* result) {
  constexpr std::chrono::microseconds kSpin{100};
  std::list<Conversation> open;
  for (const int peer : peers)
    open.emplace_back(rank_, peer, links_.at(peer), handover, operand, result);
  const auto advance = [&] {
    bool has_moved = false;
    for (Conversation& each : open) has_moved |= each.advance();
    open.remove_if([](const Conversation& each) { return each.is_over(); });
    return has_moved;
  };
  const auto spin = [&] {
    for (const Deadline tired = in_time(kSpin); !has_passed(tired); ::sched_yield()) {
      if (advance()) return true;
    }
    return false;
  };
  const auto sleep = [&] {
    for (const Deadline deadline = in_time(timeout()); !has_passed(deadline);) {
      std::vector<pollfd> sockets;
      std::optional<int> ended;
      for (Conversation& each : open) {
        if (!each.link.is_open()) ended = each.peer;
        each.link.ask_to_be_woken();
        sockets.push_back({.fd = each.link.socket(), .events = POLLIN});
      }
      if (advance()) return;
      if (ended) fail_lost(rank_, *ended);
      wait_to_read(sockets, deadline);
    }
    if (!advance()) fail_unanswered(rank_, open.front().peer);
  };
  while (!open.empty()) {
    if (!advance() && !spin()) sleep();
  }
}

void Neighbourhood::close() {
  for (auto& [peer, link] : links_) link.close();
}

}  // namespace hlod::collectives
