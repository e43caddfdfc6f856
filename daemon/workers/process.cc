#include "daemon/workers/process.h"

#include <sys/wait.h>

#include <csignal>

#include "daemon/jobs/caller.h"
#include "support/process/spawn.h"

namespace hlod::daemon {

WorkerProcess::WorkerProcess(const Descriptor& program, Role role) {
  auto [ours, theirs] = worker_sockets();
  channel_.emplace(std::move(ours), Caller::kCheckInterval);
  const Descriptor page = ProgressPage::make_file();
  progress_page_.emplace(page);
  std::vector<std::string> arguments = {"hlod-worker"};
  if (role == Role::runner) arguments.emplace_back(kRunnerFlag);
  pid_ = spawn(
      {.program = "/proc/self/fd/3",
       .arguments = std::move(arguments),
       // A worker's output reaches clients, so it must not inherit any secret.
       .environment =
           {"HLOD_REMOTE_CACHE=", "HLOD_REMOTE_TOKEN=", "HLOD_JOB_SECRET=", "AWS_ACCESS_KEY_ID=",
            "AWS_SECRET_ACCESS_KEY=", "AWS_SESSION_TOKEN=", "AWS_CONTAINER_AUTHORIZATION_TOKEN=",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI="},
       .descriptors = {theirs.get(), STDERR_FILENO, STDERR_FILENO, program.get(), page.get()}});
}

void WorkerProcess::kill() {
  const std::lock_guard lock(mutex_);
  if (!wait_status_) ::killpg(pid_, SIGKILL);
}

bool WorkerProcess::has_ended() const {
  siginfo_t seen{};
  return ::waitid(P_PID, pid_, &seen, WEXITED | WNOWAIT | WNOHANG) != 0 || seen.si_pid != 0;
}

void WorkerProcess::reap() {
  // The process is reaped only under the lock, so that `kill` can never signal a reused pid.
  siginfo_t seen{};
  while (::waitid(P_PID, pid_, &seen, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  kill();
  const std::lock_guard lock(mutex_);
  ::waitpid(pid_, &wait_status_.emplace(0), 0);
  ended_.notify_all();
}

int WorkerProcess::wait_status() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return wait_status_.has_value(); });
  return *wait_status_;
}

}  // namespace hlod::daemon
