#include "daemon/transport/monitoring.h"

#include <algorithm>

#include "daemon/histogram.h"

namespace hlod::daemon {
namespace {

struct Page {
  void describe(std::string_view name, std::string_view type, std::string_view help) {
    text += fmt::format("# HELP hlod_{0} {1}.\n# TYPE hlod_{0} {2}\n", name, help, type);
  }

  void add(std::string_view name, std::string_view type, std::string_view help, double value) {
    describe(name, type, help);
    text += fmt::format("hlod_{} {}\n", name, value);
  }

  void gauge(std::string_view name, std::string_view help, double value) {
    add(name, "gauge", help, value);
  }

  void histogram(std::string_view name, std::string_view help, const Histogram& times) {
    describe(name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i < times.counts.size(); ++i) {
      count += times.counts[i];
      const std::string bound =
          i < Histogram::kBounds.size() ? fmt::format("{}", Histogram::kBounds[i]) : "+Inf";
      text += fmt::format("hlod_{}_bucket{{le=\"{}\"}} {}\n", name, bound, count);
    }
    text +=
        fmt::format("hlod_{0}_sum {1}\nhlod_{0}_count {2}\n", name, times.nanoseconds / 1e9, count);
  }

  std::string text;
};

}  // namespace

bool is_healthy(Service& service, const ConnectionManager& connections) {
  // These are called only so that they take their locks.
  service.jobs({}, Peer());
  service.status({}, Peer());
  return service.can_compile() && connections.serving_state == ServingState::open;
}

std::string metrics_text(Service& service, const ConnectionManager& connections) {
  using Worker = v1::StatusResponse::Worker;
  const v1::StatusResponse now = service.status({}, Peer());
  Page page;
  page.describe("build_info", "gauge", "The release, as a label");
  page.text += "hlod_build_info{version=\"" HLOD_VERSION "\"} 1\n";
  for (const CounterRow& row : kCounterRows) {
    const std::string name(row.name);
    page.add(name + "_total", "counter", row.help, now.counters().at(name));
  }
  page.histogram("request_seconds", "Time to answer a compile request",
                 service.counters().request_seconds);
  page.histogram("compile_seconds", "Time that a compile took", service.counters().compile_seconds);

  page.gauge("uptime_seconds", "Time since the daemon started", now.uptime_seconds());
  page.gauge("connections", "Open connections", connections.count());
  page.gauge("workers", "Worker processes", now.workers_size());
  page.gauge("busy_workers", "Workers in a job",
             std::ranges::count_if(now.workers(), &Worker::busy));
  page.gauge("jobs", "Jobs, queued or running", service.jobs({}, Peer()).jobs_size());
  page.gauge("queued_jobs", "Jobs that wait for a worker", now.queued());
  page.gauge("cache_up", "Whether the cache works", now.cache_problem().empty());
  if (now.has_remote()) {
    page.gauge("remote_up", "Whether the remote cache works", now.remote().problem().empty());
    page.gauge("remote_pending_uploads", "Entries yet to be sent to the remote cache",
               now.remote().pending_uploads());
  }
  if (!now.fleet().pool().empty()) {
    page.gauge("pool_up", "Whether the pool works", now.fleet().pool_problem().empty());
  }
  if (now.has_fleet()) {
    page.gauge("certificate_seconds_left", "Time until this daemon's certificate expires",
               now.fleet().certificate_seconds_left());
  }
  return std::move(page.text);
}

}  // namespace hlod::daemon
