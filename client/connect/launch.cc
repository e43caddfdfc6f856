#include "client/connect/launch.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "proto/protocol.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/process/program.h"
#include "support/process/spawn.h"

namespace hlod::client {
namespace {

namespace fs = std::filesystem;

std::string text_written_to(const Descriptor& file) {
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), 0), 0));
  while (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

Descriptor watch_process(pid_t pid) {
  return Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
}

void await_exit(const Descriptor& process, Retry& retry) {
  for (pollfd exit{.fd = process.get(), .events = POLLIN}; process;) {
    const auto longest = std::chrono::ceil<std::chrono::milliseconds>(retry.tick());
    if (::poll(&exit, 1, static_cast<int>(longest.count())) > 0) return;
  }
}

fs::path find_program(const Settings& settings, std::string_view name) {
  return hlod::find_program(name, settings.program_dir);
}

void launch_daemon(const Settings& settings, const Endpoint& endpoint, Retry& retry) {
  const fs::path program = find_program(settings, "hlod");
  if (program.empty()) {
    fail(Fault::environment,
         "no daemon answers at {}, and there is no hlod to start beside this program or on PATH",
         endpoint.text());
  }
  std::error_code empty;
  const std::string cache_dir = fs::absolute(settings.cache_dir, empty);
  const std::string config = fs::absolute(environment_variable("HLOD_CONFIG"), empty);

  // This is a file, because reading a pipe would wait for every process that has inherited it.
  const Descriptor complaints(::memfd_create("hlod-start", MFD_CLOEXEC));
  const pid_t pid = spawn({
      .program = program,
      .arguments = {program, "--on-demand", "--endpoint=" + endpoint.text()},
      .environment = {"HLOD_CACHE_DIR=" + cache_dir, "HLOD_REMOTE_CACHE=" + settings.remote_cache,
                      "HLOD_CONFIG=" + config},
      .descriptors = {kDevNull, kDevNull, complaints.get()},
  });

  // This child only forks the real daemon. So killing it does no harm to other clients, which may
  // be waiting for that daemon.
  try {
    await_exit(watch_process(pid), retry);
  } catch (...) {
    ::kill(pid, SIGKILL);
    wait_for_exit(pid);
    throw;
  }
  if (wait_for_exit(pid) != 0) {
    const std::string text = text_written_to(complaints);
    // A daemon that was killed while starting prints nothing, and another try may work.
    if (text.empty()) throw protocol::Unavailable(program.string() + " ended as it started");
    fail(Fault::environment, "{} did not start: {}", program.string(), text);
  }
}

}  // namespace hlod::client
