#include "client/client.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "client/connect/retry.h"
#include "proto/endpoint.h"
#include "proto/hlox.h"
#include "support/descriptor.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod::client {
namespace {

using testing::fault_of;

std::string negation(int length) {
  return fmt::format(
      "HloModule m\nENTRY e {{\n x = f32[{0}] parameter(0)\n ROOT y = f32[{0}] negate(x)\n}}\n",
      length);
}

struct OwnDaemon {
  testing::Scratch scratch;
  Settings settings{.endpoint = "@" + scratch.path().filename().string(),
                    .cache_dir = scratch / "cache",
                    .program_dir = HLOD_PROGRAM_DIR};
  Client client{settings};

  ~OwnDaemon() {
    fault_of([&] { client.stop(); });
  }
};

/// Holds an endpoint, and answers every connection with the same bytes.
class Impostor {
 public:
  Impostor(const std::string& endpoint, std::string reply) {
    REQUIRE(Endpoint::parse(endpoint).bind(socket_.get()) == 0);
    REQUIRE(::listen(socket_.get(), 16) == 0);
    thread_ = std::jthread([this, reply = std::move(reply)] {
      while (const Descriptor peer{::accept(socket_.get(), nullptr, nullptr)}) {
        ++connections;
        std::array<char, 4096> request{};
        ::recv(peer.get(), request.data(), request.size(), 0);
        ::send(peer.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
      }
    });
  }
  ~Impostor() { ::shutdown(socket_.get(), SHUT_RDWR); }

  std::atomic<int> connections = 0;

 private:
  Descriptor socket_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

TEST_CASE("only what can pass is tried again, and only so often") {
  Retry retry({}, {.tries = 3, .first_pause_seconds = 0});
  int tries = 0;
  SECTION("it passes") {
    CHECK(retry.run([&] { return ++tries < 3 ? throw protocol::Unavailable("busy") : 7; }) == 7);
  }
  SECTION("it lasts") {
    CHECK_THROWS_WITH(retry.run([] { throw protocol::Unavailable("busy"); }),
                      "busy (tried 3 times)");
  }
  SECTION("it cannot pass") {
    CHECK(fault_of([&] { retry.run([&] { refuse("try {}", ++tries); }); }) == Fault::refused);
    CHECK(tries == 1);
  }
}

TEST_CASE_METHOD(OwnDaemon, "compile starts a daemon, and status and stop do not") {
  CHECK_FALSE(client.status());
  CHECK_FALSE(client.stop());
  const auto [first, executable] = client.compile(negation(4));
  CHECK(first.cache() == "miss");
  CHECK_NOTHROW(read_hlox(executable));
  CHECK(client.compile(negation(4)).executable == executable);
  CHECK(client.status()->counters().at("hits") == 1);
  CHECK(client.stop());
  CHECK_FALSE(client.status());
}

TEST_CASE_METHOD(OwnDaemon, "a wrong call fails before a daemon starts") {
  CHECK(fault_of([&] { client.compile("", {.replicas = -1}); }) == Fault::usage);
  CHECK(fault_of([&] { client.compile("", {.deadline_seconds = -1}); }) == Fault::usage);
  const size_t size = protocol::kLargestModule + 1;
  void* untouched = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_THROWS_WITH(client.compile({static_cast<char*>(untouched), size}),
                    ContainsSubstring("the limit is 1024 MiB"));
  ::munmap(untouched, size);
  CHECK_FALSE(client.status());
}

TEST_CASE_METHOD(OwnDaemon, "a child forked amid other threads' calls can compile") {
  const CompileOptions options{.level = Level::eager, .deadline_seconds = 60};
  std::atomic<int> failures = 0;
  const auto compile = [&](int length) {
    failures += fault_of([&] { client.compile(negation(length), options); }).has_value();
  };
  compile(1);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&](const std::stop_token& stop) {
      for (int length = 1; !stop.stop_requested(); ++length) compile(length);
    });
  }
  for (int i = 0; i < 20; ++i) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(60);
      compile(i);
      ::_exit(failures);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  threads.clear();
  CHECK(failures == 0);
}

TEST_CASE_METHOD(OwnDaemon, "another kind of server is named, and not retried") {
  const Impostor impostor(
      settings.endpoint, GENERATE("220 ready\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
  CHECK_THROWS_WITH(client.compile(negation(1)), ContainsSubstring("is not an hlod daemon"));
  CHECK(impostor.connections == 2);  // Once in frames, and once over HTTP.
}

TEST_CASE_METHOD(OwnDaemon, "the deadline bounds the retries") {
  const Impostor hangs_up(settings.endpoint, "");
  CHECK(fault_of([&] { client.compile("m", {.deadline_seconds = 0.1}); }) == Fault::cancelled);
}

}  // namespace
}  // namespace hlod::client
