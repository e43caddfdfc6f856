// hlod-worker: the only program that parses and compiles modules. It serves one job at a time, from
// the daemon or tool whose socket is its standard input.

#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "compiler/compiler.h"
#include "proto/progress_page.h"
#include "proto/protocol.h"
#include "runtime/cpu/thread_pool.h"
#include "support/error.h"
#include "worker/confinement.h"
#include "worker/jobs.h"

namespace hlod::worker {
namespace {

/// If the worker cannot be confined, this never returns, and answers every job with the reason.
void confine_or_refuse_jobs(Channel& parent, int socket) try {
  thread_count();  // Its first call reads cgroup files, which confinement forbids.
  confine(socket);
} catch (const Error& error) {
  for (;;) {
    parent.receive();
    parent.send(Frame::failed, protocol::failure_from(error).SerializeAsString());
  }
}

void serve(std::string_view flag) {
  struct stat input{};
  if (::fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    fail(Fault::usage, "this program is started by hlod and hloc, and is of no use alone");
  }
  const bool one_shot = flag.starts_with(kOneShotFlag);
  if (one_shot && flag.substr(kOneShotFlag.size()) != HLOD_VERSION) {
    fail(Fault::environment, "this is release {}, and cannot work for hloc {}", HLOD_VERSION,
         flag.substr(kOneShotFlag.size()));
  }
  // If the parent died before this call, sending `hello` finds the channel closed.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, "hlod-worker");

  // The channel gets a copy, so that the parent sees the socket close only once this process has an
  // exit status.
  const int socket = ::dup(STDIN_FILENO);
  Channel parent{Descriptor(socket)};
  // The daemon can serve hits once it has this greeting, so it is sent before the confinement and
  // the warm-up.
  parent.send(Frame::hello, compiler::identity(), to_string(compiler::resolve({}).target));
  if (one_shot) {
    confine_or_refuse_jobs(parent, socket);
    return serve_job(parent, parent.receive(), [](auto...) {});
  }

  // The OOM killer should pick this process first: a compile can be redone, and a training job
  // cannot.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  while (flag == kRunnerFlag) serve_external_job(parent, parent.receive());

  ProgressPage progress_page{Descriptor(ProgressPage::kWorkerDescriptor)};
  confine_or_refuse_jobs(parent, socket);
  compiler::warm_up();
  for (;;) {
    serve_job(parent, parent.receive(),
              [&](std::string_view phase, double done) { progress_page.set(phase, done); });
  }
}

}  // namespace
}  // namespace hlod::worker

int main(int argc, char** argv) try {
  hlod::worker::serve(argc > 1 ? argv[1] : "");
} catch (const hlod::Channel::Closed&) {
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "hlod-worker: %s\n", error.what());
  return hlod::exit_code(error);
}
