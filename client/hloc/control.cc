#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "client/hloc/commands.h"
#include "client/hloc/doctor.h"
#include "client/hloc/report.h"
#include "client/progress/display.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

template <class Response>
Response from_running(const client::Client& client, std::optional<Response> response) {
  if (!response) fail(Fault::environment, "no daemon is running at {}", client.endpoint());
  return std::move(*response);
}

std::map<std::string, uint64_t> counters_of(const v1::StatusResponse& daemon) {
  return {daemon.counters().begin(), daemon.counters().end()};
}

Json json_of(const v1::StatusResponse& daemon) {
  Json workers = Json::array();
  for (const auto& worker : daemon.workers()) {
    workers.push_back({{"pid", worker.pid()}, {"busy", worker.busy()}, {"ready", worker.ready()}});
  }
  Json remote;
  if (daemon.has_remote()) {
    remote = {{"url", daemon.remote().url()},
              {"problem", text_or_null(daemon.remote().problem())},
              {"read_only", daemon.remote().read_only()},
              {"pending_uploads", daemon.remote().pending_uploads()}};
  }
  Json fleet;
  if (daemon.has_fleet()) {
    fleet = {{"listen", text_or_null(daemon.fleet().listen())},
             {"pool", text_or_null(daemon.fleet().pool())},
             {"pool_problem", text_or_null(daemon.fleet().pool_problem())},
             {"certificate_seconds_left", daemon.fleet().certificate_seconds_left()}};
  }
  return {{"pid", daemon.pid()},
          {"uid", daemon.uid()},
          {"version", daemon.version()},
          {"revision", daemon.revision()},
          {"compiler", daemon.compiler()},
          {"endpoint", daemon.endpoint()},
          {"targets", std::vector<std::string>(daemon.targets().begin(), daemon.targets().end())},
          {"cache_dir", daemon.cache_dir()},
          {"cache_problem", text_or_null(daemon.cache_problem())},
          {"remote", remote},
          {"fleet", fleet},
          {"uptime_seconds", daemon.uptime_seconds()},
          {"queued", daemon.queued()},
          {"workers", workers},
          {"counters", counters_of(daemon)}};
}

Json json_of(const v1::Job& job) {
  return {{"id", job.id()},
          {"label", job.label()},
          {"key", text_or_null(job.key())},
          {"level", job.level()},
          {"target", job.target()},
          {"phase", job.phase()},
          {"fraction", job.fraction()},
          {"elapsed_seconds", job.elapsed_seconds()},
          {"callers", job.callers()},
          {"uid", job.uid()},
          {"client_pid", job.client_pid()},
          {"worker_pid", job.worker_pid() == 0 ? Json() : Json(job.worker_pid())},
          {"worker_memory_bytes", job.worker_memory_bytes()}};
}

void print_job_row(const auto&... cells) {
  fmt::print("{:>6}  {:<9} {:>4} {:>8}  {:<5}  {:<12} {:>7} {:>10} {:>7} {:>6}  {}\n", cells...);
}

}  // namespace

void status(const Flags& flags) {
  const client::Client client;
  const v1::StatusResponse daemon = from_running(client, client.status());
  if (flags.json) return print_json(json_of(daemon));

  const auto row = [](std::string_view name, const auto& value) {
    const std::string text = escape_controls(fmt::to_string(value));
    if (!text.empty()) fmt::print("{:<16} {}\n", escape_controls(name), text);
  };
  row("pid", daemon.pid());
  row("uid", daemon.uid());
  row("version", daemon.version());
  row("endpoint", daemon.endpoint());
  row("targets", fmt::format("{}", fmt::join(daemon.targets(), ", ")));
  row("cache", daemon.cache_dir());
  row("cache problem", daemon.cache_problem());
  if (const auto& remote = daemon.remote(); daemon.has_remote()) {
    row("remote", remote.url() + (remote.read_only() ? " (read-only)" : ""));
    row("remote problem", remote.problem());
    row("pending uploads", remote.pending_uploads());
  }
  row("listen", daemon.fleet().listen());
  row("pool", daemon.fleet().pool());
  row("pool problem", daemon.fleet().pool_problem());
  row("uptime", client::duration_text(daemon.uptime_seconds()));
  row("queued", daemon.queued());
  for (const auto& worker : daemon.workers()) {
    const char* at_rest = worker.ready() ? "idle" : "starting";
    row("worker", fmt::format("{} ({})", worker.pid(), worker.busy() ? "busy" : at_rest));
  }
  for (const auto& [name, count] : counters_of(daemon)) row(name, count);
}

void jobs(const Flags& flags) {
  const client::Client client;
  const v1::JobsResponse listed = from_running(client, client.jobs());
  if (flags.json) {
    Json all = Json::array();
    for (const v1::Job& job : listed.jobs()) all.push_back(json_of(job));
    return print_json({{"jobs", all}});
  }
  if (listed.jobs().empty()) return fmt::print("no jobs\n");
  print_job_row("JOB", "PHASE", "DONE", "ELAPSED", "LEVEL", "TARGET", "CALLERS", "MEMORY", "CLIENT",
                "UID", "LABEL");
  for (const v1::Job& job : listed.jobs()) {
    print_job_row(job.id(), escape_controls(job.phase()),
                  fmt::format("{:.0f}%", 100 * job.fraction()),
                  client::duration_text(job.elapsed_seconds()), escape_controls(job.level()),
                  escape_controls(job.target()), job.callers(),
                  job.worker_pid() == 0 ? "-" : size_text(job.worker_memory_bytes()),
                  job.client_pid(), job.uid(), escape_controls(job.label()));
  }
}

void cancel(const Flags& flags) {
  const client::Client client;
  from_running(client, client.cancel(flags.job));
  if (flags.json) return print_json({{"cancelled", flags.job}});
  fmt::print("cancelled job {}\n", flags.job);
}

void stop(const Flags& flags) {
  const client::Client client;
  const std::optional<std::string> stopped = client.stop();
  if (flags.json) return print_json({{"stopped", stopped.has_value()}});
  fmt::print("{} at {}\n", stopped ? "stopped the daemon" : "no daemon is running",
             stopped.value_or(client.endpoint()));
}

void doctor(const Flags& flags) {
  constexpr std::array kSeverityNames = {"ok", "warning", "problem"};
  const std::vector<Check> results = run_checks();
  const size_t problems = std::ranges::count(results, Check::problem, &Check::severity);
  if (flags.json) {
    Json checks = Json::array();
    for (const auto& [subject, severity, detail, advice] : results) {
      checks.push_back({{"name", subject},
                        {"status", kSeverityNames[severity]},
                        {"detail", detail},
                        {"advice", text_or_null(advice)}});
    }
    print_json({{"ok", problems == 0}, {"checks", checks}});
  } else {
    for (const auto& [subject, severity, detail, advice] : results) {
      fmt::print("{:<8} {:<9} {}\n", kSeverityNames[severity], subject, escape_controls(detail));
      if (!advice.empty()) fmt::print("{:<18} {}\n", "", advice);
    }
  }
  std::fflush(stdout);
  if (problems > 0) fail(Fault::environment, "found {}", count_of(problems, "problem"));
}

}  // namespace hlod::hloc
