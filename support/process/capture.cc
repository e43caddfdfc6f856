#include "support/process/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/process/spawn.h"
#include "support/text.h"

namespace hlod {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kLongestLog = 256 << 10;
constexpr size_t kLongestLogTail = 2000;  // A gRPC status holds 8 KiB, once escaped.

/// Has the kernel kill a process group if this process dies while the guard exists.
///
/// A killed process cannot clean up after itself. But a pipe in O_ASYNC mode signals its reader's
/// owner when the last writer closes. Here the only writer is this process, the owner is the group,
/// and the signal is SIGKILL.
class ParentDeathGuard {
 public:
  ~ParentDeathGuard() { ::fcntl(end(), F_SETFL, 0); }

  /// The group must inherit this descriptor.
  int end() const { return pipe_.reader.get(); }

  void attach(pid_t group) const {
    ::fcntl(end(), F_SETOWN, -group);
    ::fcntl(end(), F_SETSIG, SIGKILL);
    ::fcntl(end(), F_SETFL, O_ASYNC);
  }

 private:
  Pipe pipe_;
};

/// Returns the whole lines within the last `size` bytes, or all of those bytes if they are one
/// line.
std::string tail(std::string_view text, size_t size) {
  if (text.size() <= size) return std::string(text);
  text.remove_prefix(text.size() - size);
  if (const size_t end = text.find('\n'); end < size - 1) text.remove_prefix(end + 1);
  return "[...]\n" + as_utf8(text);
}

/// Does not reap the child, so that its pid cannot be reused while it still names the group.
bool has_ended(pid_t pid) {
  siginfo_t seen{};
  return ::waitid(P_PID, pid, &seen, WEXITED | WNOHANG | WNOWAIT) != 0 || seen.si_pid != 0;
}

/// Waits briefly for output, and appends it to `log`. Closes `pipe` at the end of the output.
void read_some(Descriptor& pipe, std::string& log) {
  pollfd readable{.fd = pipe.get(), .events = POLLIN};
  if (::poll(&readable, 1, pipe ? 50 : 2) <= 0) return;
  std::array<char, 64 << 10> buffer;  // The capacity of a pipe.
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

Captured capture(Command command, std::optional<std::chrono::seconds> limit, Streams streams) {
  Pipe output;
  const ParentDeathGuard guard;
  const int errors = streams == Streams::both ? output.writer.get() : kDevNull;
  command.descriptors = {kDevNull, output.writer.get(), errors, guard.end()};
  // The guard is attached as soon as the group is known, because if this process dies before that,
  // the program keeps running.
  if (!command.own_session) guard.attach(::getpid());
  const pid_t pid = spawn(command);
  if (command.own_session) guard.attach(pid);
  output.writer = Descriptor();

  // The end of the output does not mean that the program has exited. Its children may hold the pipe
  // open, or it may close the pipe early.
  Captured captured;
  const auto deadline = limit ? Clock::now() + *limit : Clock::time_point::max();
  for (bool ended = false; !ended && !captured.timed_out;) {
    ended = has_ended(pid);
    read_some(output.reader, captured.log);
    captured.timed_out = !ended && Clock::now() > deadline;
  }
  ::kill(command.own_session ? -pid : pid, SIGKILL);
  captured.status = wait_for_exit(pid);
  captured.log = as_utf8(tail(captured.log, kLongestLog));
  return captured;
}

}  // namespace hlod
