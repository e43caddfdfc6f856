#include "worker/jobs.h"

#include <mimalloc.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "compiler/explain/describe/description.h"
#include "compiler/explain/miss.h"
#include "compiler/ir/module.h"
#include "proto/protocol.h"
#include "proto/worker.pb.h"
#include "support/text.h"
#include "worker/external.h"
#include "worker/parent_assembler.h"
#include "worker/parent_kernels.h"
#include "worker/report.h"

namespace hlod::worker {
namespace {

using Clock = std::chrono::steady_clock;

/// After a module larger than this, the worker returns its free memory to the system.
constexpr size_t kLargestUntrimmedModule = 1 << 20;

v1::CompileRequest request_of(const Frame& job) {
  v1::CompileRequest request;
  request.ParseFromString(job.head);
  return request;
}

compiler::Options options_from(const v1::CompileRequest& request, Frame::Kind kind,
                               cuda::Assembler& assembler) {
  compiler::Options options;
  options.level = parse_level(request.level());
  options.target = parse_target(request.target());
  options.replicas = static_cast<int>(std::min<uint32_t>(request.replicas(), INT32_MAX));
  options.fixed.assign(request.fixed().begin(), request.fixed().end());
  options.partitions = static_cast<int>(std::min<uint32_t>(request.partitions(), INT32_MAX));
  options.open_results.assign(request.open_results().begin(), request.open_results().end());
  options.keeps_layouts = request.with_signature();
  options.check_nan = kind == Frame::check_nan;
  options.verify = request.verify();
  options.assembler = &assembler;
  return options;
}

/// Frees the module's bytes once they are parsed, since they are one more copy of every constant.
void discard_body(Frame& job) {
  const bool is_large = job.body.size() > kLargestUntrimmedModule;
  std::string().swap(job.body);
  if (is_large) ::mi_collect(/*force=*/true);
}

v1::CompileResponse describe(const compiler::Compilation& compilation) {
  v1::CompileResponse response;
  response.set_key(compilation.key());
  response.set_level(to_string(compilation.options().level));
  response.set_target(to_string(compilation.options().target));
  response.set_replicas(compilation.options().replicas);
  return response;
}

Identity identity_of(const compiler::Compilation& compilation,
                     const why::Fingerprint& fingerprint) {
  Identity identity;
  identity.set_key(compilation.key());
  identity.set_level(to_string(compilation.options().level));
  identity.set_target(to_string(compilation.options().target));
  identity.set_name(fingerprint.name);
  identity.set_family(fingerprint.family);
  identity.set_note(fingerprint.note);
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

void run_external_job(Channel& parent, const Frame& frame) {
  const auto start = Clock::now();
  ExternalJob job;
  job.ParseFromString(frame.head);
  const ExternalResult result = run_external(job, frame.body);

  v1::CompileResponse response;
  response.set_level(job.level());
  response.set_log(as_utf8(result.log));
  send_executable(parent, std::move(response), result.output, start);
}

void send_compiled(Channel& parent, v1::CompileResponse response,
                   const compiler::Compiled& compiled, Clock::time_point start) {
  response.mutable_memory_bytes()->set_arguments(compiled.argument_bytes);
  response.mutable_memory_bytes()->set_results(compiled.result_bytes);
  response.mutable_memory_bytes()->set_scratch(compiled.scratch_bytes);
  send_executable(parent, std::move(response), compiled.hlox, start);
}

/// If `now`, starts `work` on another thread when one is available. Otherwise it runs when its
/// result is needed.
auto run_concurrently_if(bool now, auto work) {
  return std::async(now ? std::launch::async | std::launch::deferred : std::launch::deferred, work);
}

/// Sends the module's key, and then does what the daemon decides. While the daemon looks the key
/// up, the worker starts on any work that is too short to delay another job if it turns out to be
/// wasted.
void run_cached_job(Channel& parent, Frame& job, cuda::Assembler& assembler,
                    const compiler::PhaseListener& on_phase) {
  constexpr size_t kLargestBegunAhead = 1 << 20;
  const auto start = Clock::now();
  const v1::CompileRequest request = request_of(job);
  compiler::Compilation compilation(job.body, options_from(request, job.kind, assembler));
  const bool is_trivial = compilation.is_trivial();
  const bool goes_ahead =
      request.on_miss() == v1::CompileRequest::COMPILE && job.body.size() <= kLargestBegunAhead;
  discard_body(job);

  auto packing = run_concurrently_if(goes_ahead && !is_trivial, [&] { compilation.pack_module(); });
  const why::Fingerprint fingerprint = why::fingerprint_of(compilation);
  Identity identity = identity_of(compilation, fingerprint);
  if (request.with_signature()) identity.set_signature(compilation.signature());
  parent.send(Frame::key, identity.SerializeAsString());
  const bool is_library_call = request.with_signature() && compilation.module().is_library_call;
  ParentKernels kernels(parent);
  auto outcome = run_concurrently_if(false, [&] {
    packing.get();
    return compilation.finish(on_phase, {}, &kernels);
  });
  if (goes_ahead && is_trivial) outcome.wait();

  const Frame decision = parent.receive();
  if (decision.kind == Frame::drop) return;
  auto explanation = run_concurrently_if(!is_trivial && !decision.body.empty(), [&] {
    return why::explain_miss(fingerprint, decision.body);
  });
  if (decision.kind == Frame::proceed) outcome.wait();

  v1::CompileResponse response = describe(compilation);
  if (v1::Recompile recompile = explanation.get(); !recompile.reason().empty()) {
    recompile.set_is_library_call(is_library_call);
    *response.mutable_recompile() = std::move(recompile);
  }
  if (decision.kind == Frame::explain)
    return parent.send(Frame::done, response.SerializeAsString());
  send_compiled(parent, std::move(response), outcome.get(), start);
}

void run_job(Channel& parent, Frame& job, const compiler::PhaseListener& on_phase) {
  ParentAssembler assembler(parent);
  if (job.kind == Frame::why) {
    return parent.send(Frame::inspected, {}, why::answer_why(job.head, job.body, &assembler));
  }
  if (job.kind == Frame::identify) return run_cached_job(parent, job, assembler, on_phase);
  const auto start = Clock::now();
  const v1::CompileRequest request = request_of(job);
  if (const std::string& signature = request.describe_with_signature(); !signature.empty()) {
    v1::CompileResponse response;
    response.set_description(compiler::describe_executable(job.body, signature, &assembler));
    return parent.send(Frame::done, response.SerializeAsString());
  }
  compiler::Compilation compilation(job.body, options_from(request, job.kind, assembler));
  if (job.kind == Frame::inspect) {
    return parent.send(Frame::inspected, {}, inspect_as_json(compilation, job.body));
  }
  discard_body(job);
  compiler::DumpListener on_dump;
  if (job.kind == Frame::dump) {
    on_dump = [&](std::string_view name, std::string_view text) {
      parent.send(Frame::dumped, name, text);
    };
  }
  v1::CompileResponse response = describe(compilation);
  if (request.with_signature()) response.set_signature(compilation.signature());
  send_compiled(parent, std::move(response), compilation.finish(on_phase, on_dump), start);
}

void answer_failure_of(Channel& parent, const std::function<void()>& work) try {
  work();
} catch (const Channel::Closed&) {
  throw;
} catch (const std::exception& error) {
  parent.send(Frame::failed, protocol::failure_from(error).SerializeAsString());
}

}  // namespace

void serve_job(Channel& parent, Frame job, const compiler::PhaseListener& on_phase) {
  const bool is_large = job.body.size() > kLargestUntrimmedModule;
  answer_failure_of(parent, [&] { run_job(parent, job, on_phase); });
  discard_body(job);
  if (is_large) ::mi_collect(/*force=*/true);
}

void serve_external_job(Channel& parent, Frame job) {
  answer_failure_of(parent, [&] { run_external_job(parent, job); });
  discard_body(job);
}

}  // namespace hlod::worker
