#include "client/client.h"

#include <algorithm>
#include <fstream>

#include "client/compilation.h"
#include "client/connect/call.h"
#include "client/connect/launch.h"
#include "client/connect/locator.h"
#include "client/progress/recompiles.h"
#include "support/text.h"

namespace hlod::client {
namespace {

/// The deadline of every call except a compile. A working daemon answers well within it.
constexpr Seconds kControlDeadline{30};

Retry control_retry(const Settings& settings) {
  const Seconds given(settings.deadline_seconds);
  return {given.count() > 0 ? given : kControlDeadline, settings.retry};
}

template <class Response>
std::optional<Response> ask_running(const Settings& settings, std::string_view method,
                                    const google::protobuf::MessageLite& request) {
  Retry retry = control_retry(settings);
  Response response;
  const auto ask = [&](const Endpoint& endpoint) {
    return call_daemon(settings, endpoint, {method, request.SerializeAsString()}, retry, response)
        .has_value();
  };
  if (!retry.run([&] { return DaemonLocator(settings).ask_running(ask); })) return std::nullopt;
  return response;
}

/// Returns a pidfd for the daemon. `listener` is the process that created the socket, which may be
/// systemd. `reported` is the pid that the daemon gives, which may be from another PID namespace.
Descriptor daemon_process(pid_t listener, pid_t reported) {
  std::string program;
  std::ifstream(fmt::format("/proc/{}/comm", listener)) >> program;
  return watch_process(listener == 0 || program == "hlod" ? listener : reported);
}

}  // namespace

v1::CompileRequest request_for(const CompileOptions& options) {
  if (options.replicas < 0) fail(Fault::usage, "there cannot be {} replicas", options.replicas);
  v1::CompileRequest request;
  request.set_level(to_string(options.level == Level::tiered ? Level::eager : options.level));
  request.set_target(as_utf8(to_string(options.target)));
  request.set_replicas(options.replicas);
  request.mutable_fixed()->Add(options.fixed.begin(), options.fixed.end());
  request.set_partitions(std::max(options.partitions, 0));
  request.mutable_open_results()->Add(options.open_results.begin(), options.open_results.end());
  request.set_with_signature(options.with_signature);
  request.set_describe_with_signature(options.describe_with_signature);
  request.set_no_cache(!options.use_cache);
  request.set_verify(options.verify);
  request.set_on_miss(options.on_miss);
  for (const std::string& flag : options.flags) request.add_flags(as_utf8(flag));
  request.set_stored_key(as_utf8(options.stored_key));
  request.set_alias(as_utf8(options.alias));
  request.set_alias_note(options.alias_note);
  request.set_label(as_utf8(options.label));
  request.set_client_version(std::string(version()));
  return request;
}

Client::Client(Settings settings) : settings_(std::move(settings)) {}

Compiled Client::compile(std::string_view module, const CompileOptions& options) const {
  protocol::check_module_size(module.size());
  v1::CompileRequest request = request_for(options);
  if (settings_.verify) request.set_verify(true);
  request.set_revision(protocol::revision_needed_by(request));
  if (settings_.strict && options.on_miss == v1::CompileRequest::COMPILE) {
    request.set_on_miss(v1::CompileRequest::FAIL);
  }
  Compilation compilation(settings_, options, module);
  if (options.level == Level::tiered && options.use_cache) {
    v1::CompileRequest for_the_best = request;
    for_the_best.set_level(to_string(Level::o2));
    for_the_best.set_on_miss(v1::CompileRequest::REPORT);
    Compiled best = compilation.ask(std::move(for_the_best));
    if (best.details.cache() != "absent") return best;
  }
  Compiled compiled = compilation.ask(std::move(request));
  if (compiled.details.has_recompile()) note_recompile(compiled.details.recompile(), settings_);
  return compiled;
}

std::vector<v1::EntriesResponse::Entry> Client::entries(std::optional<Level> level) const {
  std::vector<v1::EntriesResponse::Entry> entries;
  v1::EntriesRequest request;
  if (level) request.set_level(to_string(*level));
  for (DaemonLocator locator(settings_);; request.set_after_key(entries.back().key())) {
    Retry retry = control_retry(settings_);
    v1::EntriesResponse page;
    const auto ask = [&](const Endpoint& endpoint) {
      return call_daemon(settings_, endpoint, {"Entries", request.SerializeAsString()}, retry, page)
          .has_value();
    };
    retry.run([&] { locator.ask_or_start(ask, retry); });
    if (page.entries().empty()) return entries;
    entries.insert(entries.end(), page.entries().begin(), page.entries().end());
  }
}

std::optional<v1::StatusResponse> Client::status() const {
  return ask_running<v1::StatusResponse>(settings_, "Status", v1::StatusRequest());
}

std::optional<v1::JobsResponse> Client::jobs() const {
  return ask_running<v1::JobsResponse>(settings_, "Jobs", v1::JobsRequest());
}

std::optional<v1::CancelResponse> Client::cancel(uint64_t job) const {
  v1::CancelRequest request;
  request.set_id(job);
  return ask_running<v1::CancelResponse>(settings_, "Cancel", request);
}

std::optional<std::string> Client::stop() const {
  Retry retry = control_retry(settings_);
  Descriptor process;
  std::optional<std::string> stopped;
  const auto ask = [&](const Endpoint& endpoint) {
    v1::StatusResponse status;
    const auto listener = call_daemon(settings_, endpoint, {"Status"}, retry, status);
    if (!listener) return false;
    process = daemon_process(listener->pid, status.pid());
    stopped = endpoint.text();
    v1::StopResponse response;
    call_daemon(settings_, endpoint, {"Stop"}, retry, response);
    return true;
  };
  retry.run([&] { return DaemonLocator(settings_).ask_running(ask); });
  await_exit(process, retry);
  return stopped;
}

std::string Client::endpoint() const { return own_endpoint(settings_).text(); }

}  // namespace hlod::client
