#include "client/hloc/doctor.h"

#include <unistd.h>

#include "client/progress/display.h"
#include "client/tiered/load.h"
#include "proto/protocol.h"
#include "runtime/abi/isa.h"
#include "support/environment.h"
#include "support/file_system.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

namespace fs = std::filesystem;
using Daemon = std::optional<v1::StatusResponse>;
using enum Check::Severity;

constexpr double kDefaultDeadlineSeconds = 30;
constexpr int64_t kLittleSpace = int64_t{1} << 30;
constexpr const char* kRestart =
    "Run `hloc stop`, so that the next compile starts a daemon with this environment.";
constexpr std::string_view kSample = R"(HloModule doctor
ENTRY main {
  x = f32[] parameter(0)
  ROOT square = f32[] multiply(x, x)
})";

/// Looks up a module that is not cached, which also makes the daemon try its remote cache.
Check check_endpoint(const client::Client& client, Daemon& daemon) try {
  daemon = client.status();
  const bool was_running = daemon.has_value();
  try {
    client.compile(kSample, {.level = Level::o1, .on_miss = v1::CompileRequest::REPORT});
  } catch (const Error&) {
    if (!was_running && !client.status()) throw;  // Otherwise check_compile reports it.
  }
  daemon = client.status();
  if (!daemon) fail(Fault::environment, "the daemon has exited again");
  return {"endpoint", ok,
          fmt::format("{} answers: pid {}, uid {}{}", daemon->endpoint(), daemon->pid(),
                      daemon->uid(), was_running ? "" : ", started just now")};
} catch (const Error& error) {
  return {"endpoint", problem, error.what(),
          client.settings().endpoint.empty()
              ? "Run `hlod` in a terminal, to see why it does not serve."
              : "Correct HLOD_ENDPOINT, or unset it to get a private daemon."};
}

Check check_versions(const v1::StatusResponse& daemon) {
  const std::string both =
      fmt::format("hloc is {}, and the daemon is {}", client::version(), daemon.version());
  if (daemon.revision() < protocol::kRevision) {
    const bool serves_plain_requests = daemon.revision() >= protocol::revision_needed_by({});
    return {"versions", serves_plain_requests ? warning : problem,
            fmt::format("{}, which knows revision {} of the protocol and not {}", both,
                        daemon.revision(), protocol::kRevision),
            "Upgrade the daemon and restart it."};
  }
  if (daemon.version() == client::version()) return {"versions", ok, both};
  return {"versions", warning, both, "Install one release for both, and restart the daemon."};
}

Check check_compile(const client::Client& client) try {
  const client::Compiled compiled =
      client.compile(kSample, client::for_this_process({.level = Level::o1, .use_cache = false}));
  const Executable square = client::load_compiled(compiled);
  const float three = 3;
  const Argument argument{square.parameters().at(0), &three};
  const float result = *reinterpret_cast<const float*>(square.run({&argument, 1}).at(0).data);
  if (result != three * three) fail(Fault::internal, "the square of 3 came out as {}", result);
  return {"compile", ok, "a small module compiles, and runs correctly"};
} catch (const Error& error) {
  return {
      "compile", problem, error.what(),
      "See `hloc jobs`, and the daemon's log: hlod.log in its cache directory, or the journal."};
}

Check check_cache_directory(const fs::path& directory) {
  const FileSystem disk = file_system_of(directory);
  const std::string where = directory.string();
  if (disk.is_network) {
    return {"cache", problem, where + " is on a network file system",
            "Set HLOD_CACHE_DIR to a local directory, and HLOD_REMOTE_CACHE to this one."};
  }
  std::error_code unreadable;
  if (!fs::is_directory(disk.nearest, unreadable)) {
    return {"cache", problem, disk.nearest.string() + " is not a directory",
            "Set HLOD_CACHE_DIR to a directory of your own."};
  }
  if (::access(disk.nearest.c_str(), W_OK) != 0) {
    return {"cache", problem, where + " is not writable, so nothing new is kept",
            "Make it writable, or set HLOD_CACHE_DIR to a directory of your own."};
  }
  const std::string detail =
      fmt::format("{} is local and writable, with {} free", where, size_text(disk.free_bytes));
  if (disk.free_bytes >= kLittleSpace) return {"cache", ok, detail};
  return {"cache", warning, detail, "Free some space, as with `hlocache gc`."};
}

Check check_cache(const client::Settings& settings, const Daemon& daemon) {
  const fs::path used = daemon ? daemon->cache_dir() : fs::absolute(settings.cache_dir).string();
  // Another user's daemon has other rights, and perhaps another view of the disks.
  Check check = !daemon || daemon->uid() == ::geteuid()
                    ? check_cache_directory(used)
                    : Check{"cache", ok, used.string() + " is the service's"};
  if (!daemon || check.severity == problem) return check;
  if (!daemon->cache_problem().empty()) {
    return {"cache", problem, daemon->cache_problem(),
            "Mend that or set HLOD_CACHE_DIR to another directory, and run `hloc stop`."};
  }
  std::error_code missing;
  if (!settings.cache_dir.empty() && !fs::equivalent(settings.cache_dir, used, missing)) {
    return {"cache", warning,
            fmt::format("the daemon uses {}, and not HLOD_CACHE_DIR", used.string()), kRestart};
  }
  return check;
}

Check check_remote(const client::Settings& settings, const v1::StatusResponse& daemon) {
  if (!daemon.has_remote()) {
    if (settings.remote_cache.empty()) return {"remote", ok, "none is configured"};
    return {"remote", warning, "HLOD_REMOTE_CACHE is set, but the daemon was started without it",
            kRestart};
  }
  const v1::StatusResponse::Remote& remote = daemon.remote();
  if (remote.problem().empty()) {
    return {"remote", ok, remote.url() + (remote.read_only() ? " (read-only)" : "")};
  }
  return {"remote", problem, fmt::format("{}: {}", remote.url(), remote.problem()),
          "Check HLOD_REMOTE_CACHE and its credentials. Until then, compiles stay local."};
}

Check check_fleet(const v1::StatusResponse::Fleet& fleet) {
  if (!fleet.pool_problem().empty()) {
    return {"fleet", problem, fmt::format("{}: {}", fleet.pool(), fleet.pool_problem()),
            "Check the pool, and the certificates at both ends. Until then, compiles stay local."};
  }
  const double days = fleet.certificate_seconds_left() / 86400;
  const std::string detail = fmt::format(
      "{}, with a certificate for {:.0f} more days",
      fleet.pool().empty() ? "serves at " + fleet.listen() : "forwards to " + fleet.pool(), days);
  if (days >= 7) return {"fleet", ok, detail};
  return {"fleet", days > 0 ? warning : problem, detail, "Renew the certificate's file."};
}

Check check_cpu() try {
  const std::string detail = fmt::format("this machine runs cpu:{}", name(host_isa()));
  if (const std::string cap = environment_variable("HLOD_MAX_ISA"); !cap.empty()) {
    return {"cpu", warning, fmt::format("{}, with HLOD_MAX_ISA={}", detail, cap),
            "Unset HLOD_MAX_ISA, to use all that the processor has."};
  }
  if (host_isa() != Isa::portable) return {"cpu", ok, detail};
  return {"cpu", warning, detail + ", since it lacks AVX2",
          "Expect slower code. In a virtual machine, pass the host's processor features through."};
} catch (const Error& error) {
  return {"cpu", problem, error.what(), "Correct HLOD_MAX_ISA, or unset it."};
}

}  // namespace

std::vector<Check> run_checks() {
  client::Settings settings;
  try {
    settings = client::Settings::from_environment();
    client::wants_progress();
  } catch (const Error& error) {
    return {{"settings", problem, error.what(), "Correct the variable, or unset it."}};
  }
  settings.strict = false;
  settings.recompiles_to_warn = 0;
  if (settings.deadline_seconds == 0) settings.deadline_seconds = kDefaultDeadlineSeconds;
  const client::Client client(settings);

  Daemon daemon;
  std::vector<Check> results = {check_endpoint(client, daemon)};
  if (daemon) results.insert(results.end(), {check_versions(*daemon), check_compile(client)});
  if (daemon || !settings.cache_dir.empty()) results.push_back(check_cache(settings, daemon));
  if (daemon) results.push_back(check_remote(settings, *daemon));
  if (daemon && daemon->has_fleet()) results.push_back(check_fleet(daemon->fleet()));
  results.push_back(check_cpu());
  return results;
}

}  // namespace hlod::hloc
