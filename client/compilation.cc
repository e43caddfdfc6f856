#include "client/compilation.h"

#include "client/connect/call.h"
#include "support/text.h"

namespace hlod::client {
namespace {

constexpr Seconds kFirstReport{0.1};
constexpr Seconds kReportInterval{0.2};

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
      next_report_(kFirstReport) {}

Compiled Compilation::ask(v1::CompileRequest request) {
  std::optional<Compiled> response;
  const DaemonLocator::Ask ask_at = [&](const Endpoint& endpoint) {
    if (const auto left = retry_.time_left()) request.set_deadline_seconds(left->count());
    response = call_compile(settings_, endpoint, request, module_, retry_, job_);
    return response.has_value();
  };
  retry_.run([&] { locator_.ask_or_start(ask_at, retry_); });
  return std::move(*response);
}

void Compilation::on_wait() {
  if (options_.interrupted && options_.interrupted()) fail(Fault::cancelled, "interrupted");
  if (!options_.on_progress || retry_.elapsed() < next_report_) return;
  v1::Job job = job_;
  if (job.phase().empty()) job.set_phase("waiting");
  // Without a label of the caller's, the daemon gives the module's name.
  if (!options_.label.empty()) job.set_label(as_utf8(options_.label));
  job.set_elapsed_seconds(retry_.elapsed().count());
  options_.on_progress(job);
  next_report_ = retry_.elapsed() + kReportInterval;
}

}  // namespace hlod::client
