#include "support/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <sstream>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/pipe.h"
#include "support/text.h"

namespace hlod {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kLongestLog = 256 << 10;
constexpr size_t kLongestLogTail = 2000;  // A gRPC status holds 8 KiB, once escaped.

/// Kills a process group if this process dies while it holds the leash.
///
/// A killed process cannot clean up, so the kernel does: a pipe signals its reader's owner when the
/// last writer closes. Here the only writer is this process, the owner is the group, and the signal
/// is SIGKILL.
class ParentDeathGuard {
 public:
  ~ParentDeathGuard() { ::fcntl(end(), F_SETFL, 0); }

  /// For the group to inherit.
  int end() const { return pipe_.reader.get(); }

  void attach(pid_t group) const {
    ::fcntl(end(), F_SETOWN, -group);
    ::fcntl(end(), F_SETSIG, SIGKILL);
    ::fcntl(end(), F_SETFL, O_ASYNC);
  }

 private:
  Pipe pipe_;
};

/// The whole lines among the last `size` bytes, or those bytes if they are all one line.
std::string tail(std::string_view text, size_t size) {
  if (text.size() <= size) return std::string(text);
  text.remove_prefix(text.size() - size);
  if (const size_t end = text.find('\n'); end < size - 1) text.remove_prefix(end + 1);
  return "[...]\n" + as_utf8(text);
}

/// Leaves it unreaped, so that its id still names its group.
bool has_ended(pid_t pid) {
  siginfo_t seen{};
  return ::waitid(P_PID, pid, &seen, WEXITED | WNOHANG | WNOWAIT) != 0 || seen.si_pid != 0;
}

/// Waits a moment for output and appends it. Closes `pipe` at its end.
void read_some(Descriptor& pipe, std::string& log) {
  pollfd readable{.fd = pipe.get(), .events = POLLIN};
  if (::poll(&readable, 1, pipe ? 50 : 2) <= 0) return;
  std::array<char, 64 << 10> buffer;  // All that a pipe holds.
  const ssize_t got = ::read(pipe.get(), buffer.data(), buffer.size());
  if (got == 0) pipe = Descriptor();
  if (got > 0) log.append(buffer.data(), got);
  if (log.size() > 4 * kLongestLog) log.erase(0, 2 * kLongestLog);
}

}  // namespace

std::string Captured::log_tail() const {
  const std::string_view words(log.data(), log.find_last_not_of(" \r\n") + 1);
  return words.empty() ? ", and printed nothing" : ":\n" + tail(words, kLongestLogTail);
}

Captured capture(Command command, std::optional<std::chrono::seconds> limit) {
  Pipe output;
  const ParentDeathGuard guard;
  command.descriptors = {kDevNull, output.writer.get(), output.writer.get(), guard.end()};
  // As early as the group is known, since a death before then leaves the program running.
  if (!command.own_session) guard.attach(::getpid());
  const pid_t pid = spawn(command);
  if (command.own_session) guard.attach(pid);
  output.writer = Descriptor();

  // The pipe's end says nothing: a child may hold it open, or the program close it early.
  Captured captured;
  const auto deadline = limit ? Clock::now() + *limit : Clock::time_point::max();
  for (bool ended = false; !ended && !captured.timed_out;) {
    ended = has_ended(pid);
    read_some(output.reader, captured.log);
    captured.timed_out = !ended && Clock::now() > deadline;
  }
  ::kill(command.own_session ? -pid : pid, SIGKILL);
  while (::waitpid(pid, &captured.status, 0) < 0 && errno == EINTR) {
  }
  captured.log = as_utf8(tail(captured.log, kLongestLog));
  return captured;
}

std::filesystem::path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string path = environment_variable("PATH");
  std::istringstream folders(path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path program = std::filesystem::path(folder) / name;
    std::error_code absent;
    if (program.is_absolute() && is_regular_file(program, absent) &&
        ::access(program.c_str(), X_OK) == 0) {
      return program;
    }
  }
  fail(Fault::environment, "cannot start {}: it is not on PATH ({})", name, path);
}

}  // namespace hlod
