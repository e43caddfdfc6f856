#include "worker/launch/one_shot.h"

#include <sys/wait.h>

#include <csignal>

#include "proto/protocol.h"
#include "support/process/program.h"
#include "support/process/spawn.h"
#include "worker/launch/ptxas.h"

namespace hlod {
namespace {

constexpr std::chrono::milliseconds kTickInterval{20};

class OneShotWorker {
 public:
  explicit OneShotWorker(Descriptor socket) {
    const std::string program = find_program("hlod-worker");
    if (program.empty()) {
      fail(Fault::environment, "there is no hlod-worker beside this program or on PATH");
    }
    // An ignored SIGCHLD is inherited, and would lose the worker's status.
    std::signal(SIGCHLD, SIG_DFL);
    pid_ = spawn({.program = program,
                  .arguments = {program, fmt::format("{}{}", kOneShotFlag, HLOD_VERSION)},
                  .descriptors = {socket.get(), kDevNull, STDERR_FILENO}});
  }
  OneShotWorker(const OneShotWorker&) = delete;
  ~OneShotWorker() {
    if (pid_ != 0) end();
  }

  /// Kills the worker, and returns its wait status. If it was already dying, the status gives the
  /// original cause.
  int end() {
    ::kill(pid_, SIGKILL);
    return wait_for_exit(std::exchange(pid_, 0));
  }

 private:
  pid_t pid_ = 0;
};

}  // namespace

Frame ask_one_shot_worker(Frame::Kind job, std::string_view head, std::string_view body,
                          const Channel::Tick& tick,
                          const std::function<void(const Frame&)>& on_dumped) {
  auto [ours, theirs] = worker_sockets();
  Channel channel(std::move(ours), kTickInterval);
  OneShotWorker worker(std::move(theirs));
  try {
    // The worker arranges to die with this process before it sends `hello`, so it gets no work
    // until then.
    channel.receive(tick);
    channel.send(job, head, body, tick);
    for (Ptxas ptxas;;) {
      tick();
      Frame frame = channel.receive(tick);
      switch (frame.kind) {
        case Frame::failed: protocol::raise_serialized(frame.head);
        case Frame::dumped: on_dumped(frame); break;
        case Frame::find_assembler:
          ptxas = installed_ptxas();
          channel.send(Frame::found_assembler, ptxas.version, {}, tick);
          break;
        case Frame::assemble:
          for (Assembly assembly(ptxas, frame.head); const auto cubin = assembly.next(tick);) {
            channel.send(Frame::assembled, *cubin, {}, tick);
          }
          break;
        default: return frame;
      }
    }
  } catch (const Channel::Closed&) {
    fail(Fault::environment, "hlod-worker {} before it had answered", describe_exit(worker.end()));
  }
}

}  // namespace hlod
