// Each rank connects to rank 0, which says `hello` with a nonce. The rank replies with a Ticket,
// which gives its number and proves that it has the job's secret. Rank 0 answers `proceed` once all
// have come, `drop` to a wrong proof, or else `failed`. To share, each rank says `done` with its
// text, and is sent every rank's.

#include "sdk/collectives/rendezvous.h"

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <span>
#include <thread>

#include "proto/channel.h"
#include "proto/endpoint.h"
#include "sdk/collectives/secret.h"
#include "support/error.h"

namespace hlod::collectives {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kTick(20);
/// Twice the ranks of the largest job. Beyond this, the connection that has waited longest is
/// closed.
constexpr size_t kMostApplicants = 512;

/// All that rank 0 reads from a process that it does not know yet.
struct Ticket {
  int32_t rank = 0;
  int32_t ranks = 0;
  std::array<char, kTokenBytes> proof{};

  std::string statement(std::string_view nonce) const {
    return fmt::format("rank {} of {} answers {}", rank, ranks, nonce);
  }
};

/// A connection whose ticket has not arrived whole.
struct Applicant {
  explicit Applicant(Descriptor socket) : socket(socket.get()), channel(std::move(socket), kTick) {}

  int socket;
  Channel channel;
  std::string nonce = make_nonce();
  Ticket ticket;
  size_t received = 0;
};

class Place {
 public:
  explicit Place(const std::string& text) : text_(text) {
    if (text.starts_with('@')) {
      const std::string name = Endpoint::parse(text).name();
      auto& local = reinterpret_cast<sockaddr_un&>(address_);
      local.sun_family = AF_UNIX;
      size_ = offsetof(sockaddr_un, sun_path) + 1 + name.copy(local.sun_path + 1, name.size());
      return;
    }
    const size_t colon = text.rfind(':');
    const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int code = ::getaddrinfo(text.substr(0, colon).c_str(), text.c_str() + (colon + 1),
                                       &wanted, &found)) {
      fail(Fault::usage, "the ranks cannot meet at '{}': {}", text, ::gai_strerror(code));
    }
    std::memcpy(&address_, found->ai_addr, size_ = found->ai_addrlen);
    ::freeaddrinfo(found);
  }

  const std::string& text() const { return text_; }

  Descriptor listen() const {
    Descriptor socket = open();
    const int yes = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (::bind(socket.get(), address(), size_) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
      fail(Fault::environment, "rank 0 cannot wait for the others at {}: {}{}", text_,
           describe_errno(), errno == EADDRINUSE ? "; give each job its own MASTER_PORT" : "");
    }
    return socket;
  }

  /// Empty if nobody listens yet.
  Descriptor connect() const {
    Descriptor socket = open();
    if (::connect(socket.get(), address(), size_) != 0) return {};
    if (!admits(socket)) fail(Fault::environment, "another user listens at {}", text_);
    return socket;
  }

  bool admits(const Descriptor& socket) const {
    return address_.ss_family != AF_UNIX || is_own_user_or_root(peer_of(socket.get()));
  }

  /// The kernel vouches for the user at an abstract socket, so no secret is needed there.
  Secret secret() const {
    return address_.ss_family == AF_UNIX ? Secret("none", "") : Secret::of_job();
  }

 private:
  Descriptor open() const {
    return Descriptor(::socket(address_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  }
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  std::string text_;
  sockaddr_storage address_{};
  socklen_t size_ = 0;
};

class Meeting {
 public:
  Meeting(const Place& place, int rank, int ranks)
      : rank_(rank), ranks_(ranks), secret_(place.secret()) {
    guarded([&] { rank == 0 ? gather(place) : attend(place); });
  }

  std::vector<std::string> share(const std::string& own) {
    std::vector<std::string> all;
    guarded([&] {
      if (rank_ != 0) {
        channels_.at(0).send(Frame::done, {}, own);
        while (std::ssize(all) < ranks_) all.push_back(hear(channels_.at(0)).body);
        return;
      }
      all.push_back(own);
      for (auto& [rank, channel] : channels_) all.push_back(hear(channel).body);
      for (const std::string& text : all) tell_all(Frame::done, text);
    });
    return all;
  }

 private:
  /// Waits on no single connection, so a stranger who says nothing holds up nobody.
  void gather(const Place& place) {
    const Descriptor listener = place.listen();
    const Clock::time_point deadline = Clock::now() + timeout();
    std::list<Applicant> applicants;
    while (std::ssize(channels_) + 1 < ranks_) {
      if (Clock::now() > deadline) never_came(missing(), place);
      std::vector<pollfd> waits = {{.fd = listener.get(), .events = POLLIN}};
      for (const Applicant& each : applicants)
        waits.push_back({.fd = each.socket, .events = POLLIN});
      if (::poll(waits.data(), waits.size(), kTick.count()) <= 0) continue;

      auto applicant = applicants.begin();
      for (const pollfd& wait : std::span(waits).subspan(1)) {
        const bool is_settled = wait.revents != 0 && !read_ticket(*applicant, place);
        applicant = is_settled ? applicants.erase(applicant) : std::next(applicant);
      }
      if (waits.front().revents != 0) accept(listener, place, applicants);
    }
    tell_all(Frame::proceed, {});
  }

  static void accept(const Descriptor& listener, const Place& place,
                     std::list<Applicant>& applicants) {
    Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket || !place.admits(socket)) return;
    if (applicants.size() == kMostApplicants) applicants.pop_front();
    Applicant& applicant = applicants.emplace_back(std::move(socket));
    tell(applicant.channel, Frame::hello, applicant.nonce);
  }

  /// Takes what has arrived, and says whether more is to come.
  bool read_ticket(Applicant& applicant, const Place& place) {
    char* const rest = reinterpret_cast<char*>(&applicant.ticket) + applicant.received;
    const ssize_t got =
        ::recv(applicant.socket, rest, sizeof(Ticket) - applicant.received, MSG_DONTWAIT);
    if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
    applicant.received += got;
    if (applicant.received < sizeof(Ticket)) return true;
    admit(applicant, place);
    return false;
  }

  void admit(Applicant& applicant, const Place& place) {
    const Ticket& ticket = applicant.ticket;
    if (!secret_.accepts(ticket.statement(applicant.nonce), {ticket.proof.data(), kTokenBytes})) {
      ++refused_;
      tell(applicant.channel, Frame::drop, {});
      return;
    }
    if (ticket.ranks == ranks_ && std::ranges::count(missing(), ticket.rank) > 0) {
      channels_.emplace(ticket.rank, std::move(applicant.channel));
      return;
    }
    fail(Fault::usage,
         "a job of {} ranks meets at {}, but a rank came twice or from a job of another size; give "
         "each job its own MASTER_PORT",
         ranks_, place.text());
  }

  void attend(const Place& place) {
    const Clock::time_point deadline = Clock::now() + timeout();
    Descriptor socket;
    while (!(socket = place.connect())) {
      if (Clock::now() > deadline) never_came({0}, place);
      std::this_thread::sleep_for(kTick);
    }
    const int to_host = socket.get();
    Channel& host = channels_.try_emplace(0, std::move(socket), kTick).first->second;
    Ticket ticket{.rank = rank_, .ranks = ranks_};
    secret_.prove(ticket.statement(hear(host).body)).copy(ticket.proof.data(), kTokenBytes);
    if (::send(to_host, &ticket, sizeof ticket, MSG_NOSIGNAL) != sizeof ticket)
      throw Channel::Closed();
    hear(host);
  }

  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = 1; rank < ranks_; ++rank) {
      if (!channels_.contains(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  [[noreturn]] void never_came(const std::vector<int>& ranks, const Place& place) const {
    const std::string refusals =
        refused_ == 0
            ? ""
            : fmt::format("; {} came without the job's secret: {}", refused_, secret_.advice());
    fail(Fault::environment, "rank{} {} of {} did not come to {} {}{}",
         ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "), ranks_, place.text(),
         within_timeout(), refusals);
  }

  Frame hear(Channel& channel) const {
    // Rank 0 knows who is to blame, so the others give it time to say.
    const Clock::time_point deadline =
        Clock::now() + timeout() + std::chrono::seconds(rank_ == 0 ? 0 : 10);
    Frame frame = channel.receive([&] {
      if (Clock::now() < deadline) return;
      fail(Fault::environment, "a rank did not answer rank {} {}", rank_, within_timeout());
    });
    if (frame.kind == Frame::drop) {
      fail(Fault::environment, "rank 0 has refused rank {}, whose secret differs from its own: {}",
           rank_, secret_.advice());
    }
    if (frame.kind == Frame::failed) fail(Fault::environment, "{}", frame.body);
    return frame;
  }

  /// For when it does not matter whether the other end is still there.
  static void tell(Channel& channel, Frame::Kind kind, std::string_view text) try {
    channel.send(kind, {}, text);
  } catch (const Channel::Closed&) {
  }

  void tell_all(Frame::Kind kind, std::string_view text) {
    for (auto& [rank, channel] : channels_) {
      kind == Frame::failed ? tell(channel, kind, text) : channel.send(kind, {}, text);
    }
  }

  template <class Step>
  void guarded(const Step& step) {
    try {
      step();
    } catch (const Channel::Closed&) {
      fail(Fault::environment, "rank {} lost another rank as the job was starting", rank_);
    } catch (const Error& error) {
      if (rank_ == 0) tell_all(Frame::failed, error.what());
      throw;
    }
  }

  int rank_, ranks_;
  Secret secret_;
  int refused_ = 0;                  ///< How many came without the secret.
  std::map<int, Channel> channels_;  ///< By the rank at the other end.
};

}  // namespace

Share meet_at(const std::string& address, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) fail(Fault::usage, "a job of {} has no rank {}", ranks, rank);
  return std::bind_front(&Meeting::share, std::make_shared<Meeting>(Place(address), rank, ranks));
}

}  // namespace hlod::collectives
