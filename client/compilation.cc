#include "client/compilation.h"

#include <unistd.h>

#include "client/connect/call.h"
#include "support/text.h"

namespace hlod::client {
namespace {

constexpr Seconds kFirstReport{0.1};
constexpr Seconds kReportInterval{0.2};
/// This is short, because the compile's answer is not read while the client asks about its
/// progress.
constexpr Seconds kJobsDeadline{0.5};

/// The thread id and the time make a ticket that is unique within a PID namespace.
std::string new_ticket() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return fmt::format("{}-{}", ::gettid(), now.count());
}

}  // namespace

Seconds deadline_of(const CompileOptions& options, const Settings& settings) {
  return Seconds(options.deadline_seconds != 0 ? options.deadline_seconds
                                               : settings.deadline_seconds);
}

Compilation::Compilation(const Settings& settings, const CompileOptions& options,
                         std::string_view module)
    : settings_(settings),
      options_(options),
      module_(module),
      locator_(settings),
      retry_(deadline_of(options, settings), settings.retry, [this] { on_wait(); }),
      ticket_(options.on_progress ? new_ticket() : ""),
      next_report_(kFirstReport) {}

v1::CompileResponse Compilation::ask(v1::CompileRequest request) {
  request.set_ticket(ticket_);
  std::optional<v1::CompileResponse> response;
  const DaemonLocator::Ask ask_at = [&](const Endpoint& endpoint) {
    if (options_.on_progress) asked_ = endpoint;
    if (const auto left = retry_.time_left()) request.set_deadline_seconds(left->count());
    response = call_compile(settings_, endpoint, request, module_, retry_);
    return response.has_value();
  };
  retry_.run([&] { locator_.ask_or_start(ask_at, retry_); });
  return std::move(*response);
}

void Compilation::on_wait() {
  if (options_.interrupted && options_.interrupted()) fail(Fault::cancelled, "interrupted");
  if (!options_.on_progress || retry_.elapsed() < next_report_) return;
  v1::Job job = current_job();
  // Without a label of the caller's, the daemon gives the module's name.
  if (!options_.label.empty()) job.set_label(as_utf8(options_.label));
  job.set_elapsed_seconds(retry_.elapsed().count());
  options_.on_progress(job);
  next_report_ = retry_.elapsed() + kReportInterval;
}

v1::Job Compilation::current_job() const {
  v1::Job waiting;
  waiting.set_phase("waiting");
  if (!asked_) return waiting;
  v1::JobsRequest request;
  request.set_ticket(ticket_);
  v1::JobsResponse response;
  Retry briefly(std::min(kJobsDeadline, retry_.time_left().value_or(kJobsDeadline)), {});
  try {
    call_daemon(settings_, *asked_, {"Jobs", request.SerializeAsString()}, briefly, response);
  } catch (const Error&) {
    return waiting;  // The compile's own connection reports any real problem.
  }
  return response.jobs().empty() ? waiting : response.jobs(0);
}

}  // namespace hlod::client
