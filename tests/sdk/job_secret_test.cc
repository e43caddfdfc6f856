// Only a process that has a job's secret can be one of its ranks. Everything here is on loopback.

#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <map>
#include <thread>

#include "sdk/collectives/rendezvous.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/files.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod::collectives {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

constexpr const char* kSecret = "the job's own secret";
constexpr const char* kGuess = "somebody else's secret";

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

struct Listener {
  Listener() {
    sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    REQUIRE(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(::listen(socket.get(), 2) == 0);
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = ntohs(address.sin_port);
  }

  Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  uint16_t port = 0;
};

Descriptor connect_when_open(uint16_t port) {
  for (int tries = 0; tries < 10'000; ++tries) {
    Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address = loopback(port);
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return socket;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return {};
}

/// Does `work` in a process of its own, since the secret comes from the environment.
class Process {
 public:
  Process(const std::map<std::string, std::string>& environment, const std::function<void()>& work)
      : pid_(::fork()) {
    if (pid_ != 0) return;
    std::signal(SIGPIPE, SIG_IGN);
    ::clearenv();
    ::setenv("HLOD_COLLECTIVE_TIMEOUT", "60", 1);
    ::setenv("GLOO_SOCKET_IFNAME", "lo", 1);
    for (const auto& [name, value] : environment) ::setenv(name.c_str(), value.c_str(), 1);
    std::string outcome = "joined";
    try {
      work();
    } catch (const std::exception& error) {
      outcome = error.what();
    }
    ::_exit(::write(report_.get(), outcome.data(), outcome.size()) < 0);
  }
  ~Process() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) ::waitpid(pid_, nullptr, 0);
  }

  /// "joined", or the error.
  std::string outcome() {
    ::waitpid(std::exchange(pid_, 0), nullptr, 0);
    return read_file(fmt::format("/proc/self/fd/{}", report_.get()));
  }

 private:
  Descriptor report_{::memfd_create("report", 0)};
  pid_t pid_;
};

std::function<void()> joining_at(uint16_t port, int ranks, int rank) {
  return [=] { join_job(rank, ranks, meet_at(fmt::format("127.0.0.1:{}", port), rank, ranks)); };
}

std::string store_name() {
  static int made = 0;
  return fmt::format("@hlod-secret-test-{}-{}", ::getpid(), ++made);
}

bool lacks_user_namespaces() {
  const auto enter = [] {
    if (::unshare(CLONE_NEWUSER) != 0) refuse("no user namespaces");
  };
  const std::string outcome = Process({}, enter).outcome();
  if (outcome != "joined") WARN(outcome);
  return outcome != "joined";
}

TEST_CASE("strangers at the meeting point take no rank's place and hold up nobody") {
  const uint16_t port = Listener().port;
  const auto join = std::bind_front(joining_at, port, 2);
  Process host({{"HLOD_JOB_SECRET", kSecret}}, join(0));

  const Descriptor silent = connect_when_open(port);
  const Descriptor babbling = connect_when_open(port);
  const std::string babble(1000, '\xff');
  REQUIRE(::write(babbling.get(), babble.data(), babble.size()) > 0);
  CHECK_THAT(
      Process({{"HLOD_JOB_SECRET", kGuess}}, join(1)).outcome(),
      ContainsSubstring("rank 0 has refused rank 1") && ContainsSubstring("HLOD_JOB_SECRET"));
  CHECK_THAT(
      Process({{"HLOD_JOB_SECRET", kSecret}, {"TORCHELASTIC_RUN_ID", "other"}}, join(1)).outcome(),
      ContainsSubstring("rank 0 has refused rank 1"));

  CHECK(Process({{"HLOD_JOB_SECRET", kSecret}}, join(1)).outcome() == "joined");
  CHECK(host.outcome() == "joined");
}

TEST_CASE("ranks that share a home need no setting, and one with another home is refused") {
  const testing::Scratch home;
  const testing::Scratch other_home;
  const uint16_t port = Listener().port;
  const auto join = std::bind_front(joining_at, port, 3);
  Process host({{"HOME", home.path()}}, join(0));
  Process second({{"HOME", home.path()}}, join(1));
  CHECK_THAT(Process({{"HOME", other_home.path()}}, join(2)).outcome(),
             ContainsSubstring((other_home / ".config/hlod/job-secret").string()));
  CHECK(Process({{"HOME", home.path()}}, join(2)).outcome() == "joined");
  CHECK(host.outcome() == "joined");
  CHECK(second.outcome() == "joined");

  const fs::path file = home / ".config/hlod/job-secret";
  CHECK(fs::status(file).permissions() == fs::perms(0600));
  fs::permissions(file, fs::perms(0644));
  CHECK_THAT(Process({{"HOME", home.path()}}, join(0)).outcome(), ContainsSubstring("chmod 600"));
  CHECK_THAT(Process({{"HLOD_JOB_SECRET", "short"}}, join(0)).outcome(),
             ContainsSubstring("at least 16"));
  CHECK_THAT(Process({}, join(0)).outcome(), ContainsSubstring("set HLOD_JOB_SECRET"));
}

TEST_CASE("the key of Open MPI is the secret, but only under its own launcher") {
  const uint16_t port = Listener().port;
  const auto join = std::bind_front(joining_at, port, 2);
  std::map<std::string, std::string> environment = {
      {"OMPI_MCA_orte_precondition_transports", "0123456789abcdef-0123456789abcdef"}};
  CHECK_THAT(Process(environment, join(1)).outcome(), ContainsSubstring("set HLOD_JOB_SECRET"));
  environment["OMPI_COMM_WORLD_SIZE"] = "2";
  Process host(environment, join(0));
  CHECK(Process(environment, join(1)).outcome() == "joined");
  CHECK(host.outcome() == "joined");
}

TEST_CASE("the ranks of one user on one host need neither a secret nor a home") {
  const std::string name = store_name();
  const auto join = [&](int rank) { return [=] { join_job(rank, 2, meet_at(name, rank, 2)); }; };
  Process first({}, join(0));
  CHECK(Process({}, join(1)).outcome() == "joined");
  CHECK(first.outcome() == "joined");
}

TEST_CASE("ranks on two hosts that meet in an open store must have one secret") {
  if (lacks_user_namespaces()) return;
  const std::string secret = GENERATE(kSecret, kGuess);
  const std::string name = store_name();
  const auto join = [&](int rank) {
    return [=] {
      // Each is a user of its own, as far as the other can tell, and so stands for another host.
      const AllGather store = meet_at(name, rank, 2);
      if (rank == 1 && ::unshare(CLONE_NEWUSER) != 0) refuse("no user namespaces");
      join_job(rank, 2, store);
    };
  };
  Process first({{"HLOD_JOB_SECRET", kSecret}}, join(0));
  const std::string outcome = Process({{"HLOD_JOB_SECRET", secret}}, join(1)).outcome();
  const std::string expected = secret == kSecret ? "joined" : "that it has the job's secret";
  CHECK_THAT(outcome, ContainsSubstring(expected));
  CHECK_THAT(first.outcome(), ContainsSubstring(expected));
}

/// Copies bytes between two connections until one of them ends.
void relay(const Descriptor& one, const Descriptor& other) {
  pollfd waits[] = {{.fd = one.get(), .events = POLLIN}, {.fd = other.get(), .events = POLLIN}};
  while (::poll(waits, 2, 60'000) > 0) {
    const int from = waits[0].revents != 0 ? 0 : 1;
    std::array<char, 4096> bytes{};
    const ssize_t got = ::read(waits[from].fd, bytes.data(), bytes.size());
    if (got <= 0) break;
    ::send(waits[1 - from].fd, bytes.data(), got, MSG_NOSIGNAL);
  }
}

Descriptor accept_from(const Descriptor& listener) {
  pollfd knock{.fd = listener.get(), .events = POLLIN};
  return Descriptor(::poll(&knock, 1, 60'000) == 1 ? ::accept(listener.get(), nullptr, nullptr)
                                                   : -1);
}

/// Joins a job of two, and shows `meddle` the addresses of the data connection before they are
/// used.
std::function<void()> joining_with(const std::string& name, int rank,
                                   const std::function<void(Texts&)>& meddle) {
  return [=] {
    const AllGather store = meet_at(name, rank, 2);
    // As a user of its own, the second rank is no neighbour of the first.
    if (rank == 1 && ::unshare(CLONE_NEWUSER) != 0) refuse("no user namespaces");
    int round = 0;
    join_job(rank, 2, [&](const std::string& own) {
      Texts all = store(own);
      if (++round == 2) meddle(all);
      return all;
    });
  };
}

TEST_CASE("a data connection that is redirected through a relay is refused") {
  if (lacks_user_namespaces()) return;
  const Listener middle;
  const std::string name = store_name();
  // In Gloo the higher address dials. 0.0.0.0 is the lowest, and leads to loopback.
  const sockaddr_in lure{.sin_family = AF_INET, .sin_port = htons(middle.port)};
  const auto join = [&](int rank) {
    return joining_with(name, rank,
                        [=](Texts& all) { std::memcpy(all[1 - rank].data(), &lure, sizeof lure); });
  };
  Process first({{"HLOD_JOB_SECRET", kSecret}}, join(0));
  Process second({{"HLOD_JOB_SECRET", kSecret}}, join(1));
  relay(accept_from(middle.socket), accept_from(middle.socket));
  const std::string errors[] = {first.outcome(), second.outcome()};
  CHECK_THAT(errors[0] + errors[1], ContainsSubstring("did not prove"));
  for (const std::string& error : errors) CHECK(error != "joined");
}

TEST_CASE("a data connection whose port is taken over by a relay is refused") {
  if (lacks_user_namespaces()) return;
  const std::string name = store_name();
  // Gloo stops listening at the first connection, after which anybody may listen on that port.
  const auto take_over = [](int rank, const Texts& all) {
    sockaddr_in addresses[2];
    for (int i = 0; i < 2; ++i) std::memcpy(&addresses[i], all[i].data(), sizeof addresses[i]);
    const sockaddr_in& theirs = addresses[1 - rank];
    if (addresses[rank].sin_port < theirs.sin_port) return;  // This rank is the one that listens.
    Descriptor first = connect_when_open(ntohs(theirs.sin_port));
    Descriptor listener(::socket(AF_INET, SOCK_STREAM, 0));
    const int yes = 1;
    ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    for (int tries = 0;
         ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&theirs), sizeof theirs) != 0;
         ++tries) {
      if (tries == 1000) refuse("this release of Gloo keeps its port");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    ::listen(listener.get(), 1);
    std::thread([first = std::move(first), listener = std::move(listener)] {
      relay(first, accept_from(listener));
    }).detach();
  };
  Process first({{"HLOD_JOB_SECRET", kSecret}},
                joining_with(name, 0, std::bind_front(take_over, 0)));
  Process second({{"HLOD_JOB_SECRET", kSecret}},
                 joining_with(name, 1, std::bind_front(take_over, 1)));
  const std::string errors[] = {first.outcome(), second.outcome()};
  if ((errors[0] + errors[1]).find("keeps its port") != std::string::npos) return;
  CHECK_THAT(errors[0] + errors[1], ContainsSubstring("did not prove"));
  for (const std::string& error : errors) CHECK(error != "joined");
}

}  // namespace
}  // namespace hlod::collectives
