#include "daemon/worker/jobs.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "daemon/worker/explain.h"
#include "daemon/worker/external.h"
#include "daemon/worker/parent_kernels.h"
#include "daemon/worker/report.h"
#include "proto/protocol.h"
#include "proto/worker.pb.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

using Clock = std::chrono::steady_clock;

compiler::Options options_from(const v1::CompileRequest& request, Frame::Kind kind) {
  compiler::Options options;
  if (!request.level().empty()) options.level = request.level();
  if (!request.target().empty()) options.target = request.target();
  options.replicas = static_cast<int>(std::min<uint32_t>(request.replicas(), INT32_MAX));
  options.check_nan = kind == Frame::check_nan;
  return options;
}

v1::CompileResponse describe(const compiler::Compilation& compilation) {
  v1::CompileResponse response;
  response.set_key(compilation.key());
  response.set_level(compilation.options().level);
  response.set_target(compilation.options().target);
  response.set_replicas(compilation.options().replicas);
  return response;
}

worker::Identity identity_of(const compiler::Compilation& compilation, const Origin& origin) {
  worker::Identity identity;
  identity.set_key(compilation.key());
  identity.set_target(compilation.options().target);
  identity.set_name(origin.name);
  identity.set_family(origin.family);
  identity.set_note(origin.note);
  return identity;
}

void send_executable(Channel& parent, v1::CompileResponse response, std::string_view executable,
                     Clock::time_point start) {
  if (executable.size() > protocol::kLargestExecutable) {
    refuse("the executable would have {} bytes, and the limit is {} MiB", executable.size(),
           protocol::kLargestExecutable >> 20);
  }
  response.set_compile_ms(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  parent.send(Frame::done, response.SerializeAsString(), executable);
}

void run_external_job(Channel& parent, const Frame& frame,
                      const compiler::PhaseListener& on_phase) {
  const auto start = Clock::now();
  worker::ExternalJob job;
  job.ParseFromString(frame.head);
  const std::vector<std::string> command(job.command().begin(), job.command().end());
  const std::vector<std::string> flags(job.flags().begin(), job.flags().end());
  on_phase("external", 0);
  const ExternalResult result = run_external(command, frame.body, job.level(), flags, job.folder());

  v1::CompileResponse response;
  response.set_level(job.level());
  response.set_log(as_utf8(result.log));
  send_executable(parent, std::move(response), result.output, start);
}

void run_job(Channel& parent, const Frame& job, const compiler::PhaseListener& on_phase) {
  if (job.kind == Frame::why)
    return parent.send(Frame::inspected, {}, answer_why(job.head, job.body));
  if (job.kind == Frame::external) return run_external_job(parent, job, on_phase);
  const auto start = Clock::now();
  v1::CompileRequest request;
  request.ParseFromString(job.head);
  compiler::Compilation compilation(job.body, options_from(request, job.kind));
  if (job.kind == Frame::inspect) {
    return parent.send(Frame::inspected, {}, inspect_as_json(compilation));
  }
  compiler::DumpListener on_dump;
  if (job.kind == Frame::dump) {
    on_dump = [&](std::string_view name, std::string_view text) {
      parent.send(Frame::dumped, name, text);
    };
  }
  ParentKernels kernels(parent);
  const bool may_use_cache = job.kind == Frame::identify;
  auto outcome = std::async(std::launch::deferred, [&] {
    return compilation.finish(on_phase, on_dump, may_use_cache ? &kernels : nullptr);
  });

  v1::CompileResponse response = describe(compilation);
  if (job.kind == Frame::identify) {
    const Origin origin = origin_of(compilation);
    parent.send(Frame::key, identity_of(compilation, origin).SerializeAsString());
    // Such a compile is over by the time that the daemon has looked the key up.
    if (request.on_miss() == v1::CompileRequest::COMPILE && compilation.is_trivial())
      outcome.wait();
    const Frame verdict = parent.receive();
    if (verdict.kind == Frame::drop) return;
    if (v1::Recompile why = explain_miss(origin, verdict.body); !why.reason().empty()) {
      *response.mutable_recompile() = std::move(why);
    }
    if (verdict.kind == Frame::explain)
      return parent.send(Frame::done, response.SerializeAsString());
  }
  const compiler::Compiled compiled = outcome.get();
  response.mutable_memory_bytes()->set_arguments(compiled.argument_bytes);
  response.mutable_memory_bytes()->set_results(compiled.result_bytes);
  response.mutable_memory_bytes()->set_scratch(compiled.scratch_bytes);
  send_executable(parent, std::move(response), compiled.hlox, start);
}

}  // namespace

void serve_job(Channel& parent, const Frame& job, const compiler::PhaseListener& on_phase) try {
  run_job(parent, job, on_phase);
} catch (const Channel::Closed&) {
  throw;
} catch (const std::exception& error) {
  parent.send(Frame::failed, protocol::failure_from(error).SerializeAsString());
}

}  // namespace hlod::daemon
