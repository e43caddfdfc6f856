// hlod: starts the daemon's parts, waits for a reason to stop, and shuts them down in order.

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cmath>
#include <csignal>
#include <cstdio>

#include "daemon/config/config.h"
#include "daemon/detach.h"
#include "daemon/fleet/monitor.h"
#include "daemon/service.h"
#include "daemon/systemd.h"
#include "daemon/transport/server.h"

namespace hlod::daemon {
namespace {

/// Blocks the signals that ask for a stop, in this thread and in all that it starts.
sigset_t hold_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void prepare_process() {
  // If a standard descriptor were closed, a socket would take its number and receive the log.
  while (Descriptor null{::open("/dev/null", O_RDWR)}) {
    if (null.get() > STDERR_FILENO) break;
    null.release();
  }

  // These would kill the daemon for a write that should merely fail.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The daemon needs its workers' wait statuses, even if its parent ignored SIGCHLD.
  std::signal(SIGCHLD, SIG_DFL);

  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);

  // These make malloc reuse the buffers of ordinary requests. Faulting in fresh pages would be much
  // of the cost of a hit.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
  ::mallopt(M_ARENA_MAX, 2);
}

/// Whether an upgrade or a rebuild has deleted the file of this program.
bool program_was_replaced() {
  struct stat program{};
  return ::stat("/proc/self/exe", &program) == 0 && program.st_nlink == 0;
}

/// Returns the reason to stop. While it waits, it pings systemd's watchdog and rotates the log.
std::string_view await_stop(const sigset_t& signals, const Config& config, const Service& service,
                            Server& server, const Systemd& systemd) {
  for (;;) {
    if (config.on_demand) rotate_log_if_large(config.cache_dir);
    double pause = 600;
    if (config.idle_exit_seconds > 0) {
      pause = std::min(pause, config.idle_exit_seconds - service.idle_time().count());
    }
    if (pause <= 0) return "idle";
    if (config.on_demand) {
      if (service.idle_time().count() > 0 && program_was_replaced()) return "replaced";
      pause = std::min(pause, 2.0);
    }
    if (systemd.feeding_seconds() > 0) {
      pause = std::min(pause, systemd.feeding_seconds());
      if (server.is_serving()) {
        systemd.feed_watchdog();
      } else {
        log(Severity::warning, "the watchdog is not fed: no worker starts, or no client gets in");
      }
    }
    const timespec wait{.tv_sec = static_cast<time_t>(pause),
                        .tv_nsec = static_cast<long>(std::fmod(pause, 1) * 1e9)};
    if (::sigtimedwait(&signals, nullptr, &wait) > 0) return "asked to";
  }
}

void run(Config config, std::optional<Daemonizer>& daemonizer) {
  Systemd systemd(config.on_demand);
  prepare_process();
  const sigset_t signals = hold_stop_signals();

  // The socket is bound first. Clients can then queue on it while the rest starts, and a second
  // daemon for the same name exits before it has done any work.
  Descriptor socket = systemd.take_socket(config.endpoint);
  if (!socket) socket = listen_at(Endpoint::parse(config.endpoint));
  if (!socket) {
    if (daemonizer) return daemonizer->report();
    fail(Fault::environment, "{} is in use: stop that daemon, or choose another --endpoint",
         config.endpoint);
  }

  if (daemonizer) redirect_log_into(config.cache_dir);
  start_logging(config.log_level);
  Service service(config, [] { ::kill(::getpid(), SIGTERM); });
  const auto listener =
      config.fleet.listen ? std::make_unique<Listener>(config.fleet, service) : nullptr;
  Server server(std::move(socket), config, service);
  std::optional<Monitor> monitor;
  if (const auto& address = config.fleet.monitor) {
    monitor.emplace(*address, service, server.connections(), listener.get());
  }
  if (daemonizer) daemonizer->report();
  systemd.ready(config.endpoint);
  log(Severity::info, "version {} listens at {}, with {} workers and its cache in {}", HLOD_VERSION,
      config.endpoint, config.workers, config.cache_dir.string());

  log(Severity::info, "stopping: {}", await_stop(signals, config, service, server, systemd));
  systemd.stopping(config.drain_seconds);
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(config.drain_seconds);
  if (listener) listener->drain(end - std::chrono::steady_clock::now());
  server.drain(end - std::chrono::steady_clock::now());
}

}  // namespace
}  // namespace hlod::daemon

int main(int argc, char** argv) {
  using namespace hlod::daemon;
  std::optional<Daemonizer> daemonizer;
  try {
    if (const auto config = read_config(argc, argv)) {
      if (config->on_demand) daemonizer.emplace();
      run(*config, daemonizer);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hlod: %s\n", error.what());
    if (daemonizer) daemonizer->report(error.what());
    return hlod::exit_code(error);
  }
}
