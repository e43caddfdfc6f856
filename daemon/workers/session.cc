#include "daemon/workers/session.h"

#include <sys/wait.h>

#include <csignal>

#include "daemon/workers/memory.h"
#include "proto/protocol.h"
#include "support/process/spawn.h"

namespace hlod::daemon {
namespace {

/// Measuring a group is slow on a machine with many processes.
constexpr int kChecksPerGroupMeasure = 5;
constexpr double kSecondsBeforeRetry = 2;

double in_mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

WorkerSession::WorkerSession(Scheduler& scheduler, WorkerPool& pool, const Peer& client,
                             Scheduler::Size size, MemoryBudget& memory, const Caller& caller)
    : slot_(scheduler, client, size, caller), memory_(memory), lease_(pool.acquire(caller)) {
  worker()->progress_page().set("read", 0);
}

WorkerSession::~WorkerSession() {
  if (worker_is_free_) lease_->release();
  lease_.reset();  // Kills the worker before the folder is removed, so nothing writes to it.
}

const std::string& WorkerSession::make_folder() { return folder_.emplace().path(); }

void WorkerSession::send(Frame::Kind kind, std::string_view head, std::string_view body,
                         const Caller& caller) try {
  worker_is_free_ = false;
  worker()->channel().send(kind, head, body, [&] { check(caller); });
  worker_is_free_ = kind == Frame::drop;
} catch (const Channel::Closed&) {
  report_crash();
}

Frame WorkerSession::receive(const Caller& caller) try {
  Frame frame = worker()->channel().receive([&] { check(caller); });
  worker_is_free_ = frame.kind == Frame::done || frame.kind == Frame::failed;
  if (frame.kind == Frame::failed) protocol::raise_serialized(frame.head);
  return frame;
} catch (const Channel::Closed&) {
  report_crash();
}

void WorkerSession::check(const Caller& caller) {
  caller.check();
  const bool is_external = folder_.has_value();
  const int64_t limit = memory_.budget().for_each;
  if (limit == 0 || (is_external && ++checks_ % kChecksPerGroupMeasure != 0)) return;
  const int64_t used = (is_external ? memory_of_group : memory_of_process)(worker()->pid());
  if (used > limit) {
    fail(
        Fault::environment,
        "the compile was stopped in phase '{}': it took {:.0f} MiB, and a worker's memory limit is "
        "{:.0f} MiB. To raise it, restart the daemon with a larger worker_memory in its config, "
        "--worker-memory or HLOD_WORKER_MEMORY",
        worker()->progress_page().read().phase, in_mebibytes(used), in_mebibytes(limit));
  }
  if (!memory_.fits(used)) {
    throw protocol::Busy(fmt::format("the workers would take more than {:.0f} MiB together",
                                     in_mebibytes(memory_.budget().for_all)),
                         kSecondsBeforeRetry);
  }
}

void WorkerSession::report_crash() {
  worker()->kill();
  const int status = worker()->wait_status();
  throw Crash(fmt::format("worker {} {} in phase '{}'", worker()->pid(), describe_exit(status),
                          worker()->progress_page().read().phase),
              WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

}  // namespace hlod::daemon
