#include "worker/confinement.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <future>
#include <thread>

#include "proto/channel.h"
#include "support/process/spawn.h"
#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod::worker {
namespace {

/// Runs `body` in a child process, and gives its wait status. It exits with what `body` returns.
int status_of_child(const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      ::_exit(body());
    } catch (...) {
      ::_exit(255);
    }
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return status;
}

using Attempt = std::function<long()>;

int errno_of(const Attempt& attempt) { return attempt() < 0 ? errno : 0; }

TEST_CASE("a confined process is refused all that reaches beyond it") {
  if (!kCanConfine) return;
  const testing::Scratch folder;
  const std::string path = folder / "file";
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT, 0600));
  const std::array<Descriptor, 2> channel = worker_sockets(), other = worker_sockets();
  const pid_t test = ::getpid();
  const rlimit no_core{};
  char byte = 0;
  iovec one_byte{&byte, 1};
  const msghdr message{.msg_iov = &one_byte, .msg_iovlen = 1};

  const std::vector<std::pair<std::string, Attempt>> attempts = {
      {"read a file", [&] { return ::open(path.c_str(), O_RDONLY); }},
      {"make a file", [&] { return ::creat((path + "2").c_str(), 0600); }},
      {"change a file's mode", [&] { return ::chmod(path.c_str(), 0600); }},
      {"read an inherited file", [&] { return ::read(file.get(), &byte, 1); }},
      {"write an inherited file", [&] { return ::write(file.get(), &byte, 1); }},
      {"map an inherited file",
       [&] { return ::syscall(SYS_mmap, nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0); }},
      {"link a file", [&] { return ::link(path.c_str(), (path + "3").c_str()); }},
      {"make a network socket", [] { return ::socket(AF_INET, SOCK_STREAM, 0); }},
      {"make a local socket", [] { return ::socket(AF_UNIX, SOCK_STREAM, 0); }},
      {"use another socket", [&] { return ::sendmsg(other[0].get(), &message, 0); }},
      {"replace the parent's socket", [&] { return ::dup2(other[0].get(), channel[0].get()); }},
      {"run a program", [] { return ::execl("/bin/true", "true", nullptr); }},
      {"set a limit", [&] { return ::setrlimit(RLIMIT_CORE, &no_core); }},
      {"fork", [] { return ::fork(); }},
      {"signal a process", [&] { return ::kill(test, 0); }},
      {"signal a thread", [&] { return ::tgkill(test, test, 0); }},
  };
  for (const auto& [name, attempt] : attempts) {
    CAPTURE(name);
    const auto error_when = [&, &attempt = attempt](bool confined) {
      return WEXITSTATUS(status_of_child([&] {
        if (confined) confine(channel[0].get());
        return errno_of(attempt);
      }));
    };
    CHECK(error_when(true) == EPERM);
    CHECK(error_when(false) == 0);
  }
}

TEST_CASE("a confined process cannot trace or read another") {
  if (!kCanConfine) return;
  // Its own memory is the one thing that every kernel's policy lets a process read this way.
  char from = 'x', to = 0;
  const iovec source{&from, 1}, target{&to, 1};
  for (const Attempt& attempt : std::vector<Attempt>{
           [] { return ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr); },
           [&] { return ::process_vm_readv(::getpid(), &target, 1, &source, 1, 0); }}) {
    CHECK(WEXITSTATUS(status_of_child([&] {
            confine(STDIN_FILENO);
            return errno_of(attempt);
          })) == EPERM);
  }
}

TEST_CASE("threads are confined whether they started before or after") {
  if (!kCanConfine) return;
  const Attempt open_file = [] { return ::open("/dev/null", O_RDONLY); };
  CHECK(status_of_child([&] {
          std::promise<void> confined;
          auto before = std::async(std::launch::async, [&] {
            confined.get_future().wait();
            return errno_of(open_file);
          });
          confine(STDIN_FILENO);
          confined.set_value();
          auto after = std::async(std::launch::async, [&] { return errno_of(open_file); });
          return before.get() == EPERM && after.get() == EPERM ? 0 : 1;
        }) == 0);
}

TEST_CASE("a confined process still talks to its parent, and can still abort") {
  std::array<Descriptor, 2> ends = worker_sockets();
  const int status = status_of_child([&]() -> int {
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGABRT, SIG_DFL);
    confine(ends[1].get());
    Channel(std::move(ends[1])).send(Frame::hello, "confined");
    std::abort();
  });
  ends[1] = Descriptor();
  CHECK(Channel(std::move(ends[0])).receive().head == "confined");
  CHECK(describe_exit(status) == "was killed by signal 6 (SIGABRT)");
}

}  // namespace
}  // namespace hlod::worker
