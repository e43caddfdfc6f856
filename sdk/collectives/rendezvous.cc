// The protocol: each rank connects to rank 0, which sends the frame `hello` with a nonce. The rank
// replies with its Credentials, which give its number and prove that it has the job's secret. Rank
// 0 answers `proceed` once all ranks have connected, `drop` to a wrong proof, and otherwise
// `failed`. In an all-gather, each rank sends `done` with its text, and gets back every rank's.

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
/// This is twice the size of the largest job. Beyond it, the oldest newcomer is disconnected.
constexpr size_t kMaxNewcomers = 512;

/// Rank 0 reads nothing but this from a process that it has not yet authenticated.
struct Credentials {
  int32_t rank = 0;
  int32_t ranks = 0;
  std::array<char, kTokenBytes> proof{};

  std::string statement(std::string_view nonce) const {
    return fmt::format("rank {} of {} answers {}", rank, ranks, nonce);
  }
};

/// A connection whose credentials have not all arrived.
struct Newcomer {
  explicit Newcomer(Descriptor socket) : socket(socket.get()), channel(std::move(socket), kTick) {}

  int socket;
  Channel channel;
  std::string nonce = make_nonce();
  Credentials credentials;
  size_t received = 0;
};

class Address {
 public:
  explicit Address(const std::string& text) : text_(text) {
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

  /// Returns an empty descriptor if nobody listens yet.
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

class Rendezvous {
 public:
  Rendezvous(const Address& address, int rank, int ranks)
      : rank_(rank), ranks_(ranks), secret_(address.secret()) {
    guarded([&] { rank == 0 ? admit_all(address) : join(address); });
  }

  std::vector<std::string> all_gather(const std::string& own) {
    std::vector<std::string> all;
    guarded([&] {
      if (rank_ != 0) {
        channels_.at(0).send(Frame::done, {}, own);
        while (std::ssize(all) < ranks_) all.push_back(receive(channels_.at(0)).body);
        return;
      }
      all.push_back(own);
      for (auto& [rank, channel] : channels_) all.push_back(receive(channel).body);
      for (const std::string& text : all) tell_all(Frame::done, text);
    });
    return all;
  }

 private:
  /// Polls all connections together, so that one which sends nothing delays no other.
  void admit_all(const Address& address) {
    const Descriptor listener = address.listen();
    const Clock::time_point deadline = Clock::now() + timeout();
    std::list<Newcomer> newcomers;
    while (std::ssize(channels_) + 1 < ranks_) {
      if (Clock::now() > deadline) never_came(missing(), address);
      std::vector<pollfd> waits = {{.fd = listener.get(), .events = POLLIN}};
      for (const Newcomer& each : newcomers) waits.push_back({.fd = each.socket, .events = POLLIN});
      if (::poll(waits.data(), waits.size(), kTick.count()) <= 0) continue;

      auto newcomer = newcomers.begin();
      for (const pollfd& wait : std::span(waits).subspan(1)) {
        const bool is_settled = wait.revents != 0 && !read_credentials(*newcomer, address);
        newcomer = is_settled ? newcomers.erase(newcomer) : std::next(newcomer);
      }
      if (waits.front().revents != 0) accept(listener, address, newcomers);
    }
    tell_all(Frame::proceed, {});
  }

  static void accept(const Descriptor& listener, const Address& address,
                     std::list<Newcomer>& newcomers) {
    Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket || !address.admits(socket)) return;
    if (newcomers.size() == kMaxNewcomers) newcomers.pop_front();
    Newcomer& newcomer = newcomers.emplace_back(std::move(socket));
    tell(newcomer.channel, Frame::hello, newcomer.nonce);
  }

  /// Reads the bytes that have arrived, and returns whether more are to come.
  bool read_credentials(Newcomer& newcomer, const Address& address) {
    char* const rest = reinterpret_cast<char*>(&newcomer.credentials) + newcomer.received;
    const ssize_t got =
        ::recv(newcomer.socket, rest, sizeof(Credentials) - newcomer.received, MSG_DONTWAIT);
    if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
    newcomer.received += got;
    if (newcomer.received < sizeof(Credentials)) return true;
    admit(newcomer, address);
    return false;
  }

  void admit(Newcomer& newcomer, const Address& address) {
    const Credentials& credentials = newcomer.credentials;
    if (!secret_.accepts(credentials.statement(newcomer.nonce),
                         {credentials.proof.data(), kTokenBytes})) {
      ++refused_;
      tell(newcomer.channel, Frame::drop, {});
      return;
    }
    if (credentials.ranks == ranks_ && std::ranges::count(missing(), credentials.rank) > 0) {
      channels_.emplace(credentials.rank, std::move(newcomer.channel));
      return;
    }
    fail(Fault::usage,
         "a job of {} ranks meets at {}, but a rank came twice or from a job of another size; give "
         "each job its own MASTER_PORT",
         ranks_, address.text());
  }

  void join(const Address& address) {
    const Clock::time_point deadline = Clock::now() + timeout();
    Descriptor socket;
    while (!(socket = address.connect())) {
      if (Clock::now() > deadline) never_came({0}, address);
      std::this_thread::sleep_for(kTick);
    }
    const int to_host = socket.get();
    Channel& host = channels_.try_emplace(0, std::move(socket), kTick).first->second;
    Credentials credentials{.rank = rank_, .ranks = ranks_};
    secret_.prove(credentials.statement(receive(host).body))
        .copy(credentials.proof.data(), kTokenBytes);
    if (::send(to_host, &credentials, sizeof credentials, MSG_NOSIGNAL) != sizeof credentials)
      throw Channel::Closed();
    receive(host);
  }

  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = 1; rank < ranks_; ++rank) {
      if (!channels_.contains(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  [[noreturn]] void never_came(const std::vector<int>& ranks, const Address& address) const {
    const std::string refusals =
        refused_ == 0
            ? ""
            : fmt::format("; {} came without the job's secret: {}", refused_, secret_.advice());
    fail(Fault::environment, "rank{} {} of {} did not come to {} {}{}",
         ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "), ranks_, address.text(),
         within_timeout(), refusals);
  }

  Frame receive(Channel& channel) const {
    // Only rank 0 knows which rank is missing, so the others wait longer, to get its message.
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

  /// Sends a frame, and ignores a connection that the other end has closed.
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

AllGather meet_at(const std::string& address, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) fail(Fault::usage, "a job of {} has no rank {}", ranks, rank);
  return std::bind_front(&Rendezvous::all_gather,
                         std::make_shared<Rendezvous>(Address(address), rank, ranks));
}

}  // namespace hlod::collectives
