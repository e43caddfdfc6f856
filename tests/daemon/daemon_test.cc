#include <sys/socket.h>

#include <thread>

#include "daemon/jobs/recent_digests.h"
#include "daemon/workers/worker_pool.h"
#include "tests/catch.h"

namespace hlod::daemon {
namespace {

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

TEST_CASE("a module is digested again only for other terms, or once it has been pushed out") {
  RecentDigests recent(40'000);
  int digested = 0;
  const auto ask = [&](char terms, char byte) {
    return recent.of(std::string(10'000, byte), [&](std::string_view module) {
      digested += !module.empty();
      return terms + std::string(module.substr(0, 1));
    });
  };
  using Digests = std::vector<std::string>;
  CHECK(Digests{ask('t', 'a'), ask('t', 'a'), ask('u', 'a'), ask('t', 'b')} ==
        Digests{"ta", "ta", "ua", "tb"});
  CHECK(digested == 3);
  CHECK(Digests{ask('t', 'c'), ask('t', 'd'), ask('t', 'b'), ask('t', 'a')} ==
        Digests{"tc", "td", "tb", "ta"});
  CHECK(digested == 6);
}

TEST_CASE("frames of any size arrive whole, and then the end is seen") {
  auto [near, far] = socket_pair();
  const std::string body(GENERATE(0, 1, 5'000'000), 'b');
  const std::jthread sender([&body, socket = std::move(far)]() mutable {
    Channel channel(std::move(socket));
    channel.send(Frame::done, "head", body);
    channel.send(Frame::drop);
  });
  Channel channel(std::move(near));
  const Frame frame = channel.receive();
  CHECK(frame.kind == Frame::done);
  CHECK(frame.head == "head");
  CHECK((frame.body == body));
  CHECK(channel.receive().kind == Frame::drop);
  CHECK_THROWS_AS(channel.receive(), Channel::Closed);
}

TEST_CASE("a receive that is given up at any byte can be carried on") {
  auto [tap, source] = socket_pair();
  Channel(std::move(source)).send(Frame::key, "head", "body");
  auto [near, far] = socket_pair();
  Channel channel(std::move(near), std::chrono::microseconds(1));
  for (char byte = 0; ::read(tap.get(), &byte, 1) == 1;) {
    CHECK_THROWS_AS(channel.receive([] { throw GaveUp("enough"); }), GaveUp);
    REQUIRE(::write(far.get(), &byte, 1) == 1);
  }
  const Frame frame = channel.receive();
  CHECK(frame.head + frame.body == "headbody");
}

TEST_CASE("a released worker is reused, and an abandoned one replaced") {
  WorkerPool pool(HLOD_WORKER, 1);
  const Caller patient(60);
  CHECK_FALSE(pool.compiler().identity.empty());

  WorkerPool::Lease first = pool.acquire(patient);
  const pid_t pid = first->pid();
  CHECK(pool.workers().at(0).busy);
  CHECK(pool.acquire(patient)->pid() != pid);  // A spare.
  first.release();
  CHECK(pool.acquire(patient)->pid() == pid);
  CHECK(pool.acquire(patient)->pid() != pid);
}

TEST_CASE("a worker that cannot start is an error and no hang") {
  CHECK_THROWS_WITH(WorkerPool("/bin/false", 3), ContainsSubstring("exited with status 1"));
  CHECK_THROWS_WITH(WorkerPool("/no/such/worker", 1), ContainsSubstring("No such file"));
}

}  // namespace
}  // namespace hlod::daemon
