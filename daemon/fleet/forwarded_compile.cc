#include "daemon/fleet/forwarded_compile.h"

#include <grpcpp/channel.h>
#include <unistd.h>

#include "daemon/log.h"
#include "proto/protocol.h"
#include "proto/service.grpc.pb.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

using Seconds = std::chrono::duration<double>;

/// The header that the balancer hashes to pick a member. See deploy/pool/haproxy.cfg.
constexpr const char* kKeyHeader = "hlod-key";

constexpr int kMostFailures = 4;
/// A timeout costs so much time that it counts as this many failures.
constexpr int kFailuresPerSilence = 2;
constexpr std::chrono::milliseconds kFirstPause{50};
/// The timeout grows with the module, because gRPC shows nothing of a message until all of it has
/// arrived, and an executable is about as large as its module.
constexpr double kSlowestBytesPerSecond = 1 << 20;

/// Whether a member has rejected the request itself. Any other error happened in transit, and is
/// worth a retry.
bool is_final(grpc::StatusCode code) {
  return code == grpc::INVALID_ARGUMENT || code == grpc::ABORTED ||
         code == grpc::PERMISSION_DENIED || code == grpc::DEADLINE_EXCEEDED;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return as_utf8(name.data());
}

}  // namespace

/// One attempt. Until it ends, exactly one operation is pending on its completion queue.
class ForwardedCompile::Call {
 public:
  Call(const std::shared_ptr<grpc::Channel>& channel, const v1::CompileRequest& request)
      : stub_(channel) {
    context_.AddMetadata(kKeyHeader, request.expected_key());
    stream_ = stub_.AsyncCompileWithProgress(&context_, request, &queue_, this);
  }
  Call(const Call&) = delete;

  ~Call() {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  /// Waits a moment for the next event.
  void advance() {
    void* tag = nullptr;
    bool ok = false;
    const auto soon = std::chrono::system_clock::now() + Caller::kCheckInterval;
    if (queue_.AsyncNext(&tag, &ok, soon) != grpc::CompletionQueue::GOT_EVENT) return;
    last_heard_ = Clock::now();
    if (tag == &status) {
      has_ended = true;
    } else if (ok && !incoming_.has_result()) {
      fraction = incoming_.progress().fraction();
      stream_->Read(&incoming_, this);
    } else {
      if (ok) result = std::move(*incoming_.mutable_result());
      stream_->Finish(&status, &status);
    }
  }

  Seconds silence() const { return Clock::now() - last_heard_; }

  bool has_ended = false;
  double fraction = 0;
  std::optional<v1::CompileResponse> result;
  grpc::Status status;

 private:
  v1::Daemon::Stub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::CompileEvent>> stream_;
  v1::CompileEvent incoming_;
  Clock::time_point last_heard_ = Clock::now();
};

ForwardedCompile::ForwardedCompile(FleetLink& link, const JobSpec& spec,
                                   const worker::Identity& identity)
    : link_(link),
      spec_(spec),
      identity_(identity),
      sends_module_(spec.module.size() <= protocol::kLargestUnasked),
      module_digest_(sends_module_ ? "" : sha256_hex(spec.module)) {}

ForwardedCompile::~ForwardedCompile() = default;

std::optional<Answer> ForwardedCompile::await(const Caller& caller) {
  const Seconds timeout(link_.config().forward_timeout_seconds +
                        static_cast<double>(spec_.module.size()) / kSlowestBytesPerSecond);
  for (;; caller.check()) {
    if (!call_ && Clock::now() < next_try_) {
      std::this_thread::sleep_for(Caller::kCheckInterval);
      continue;
    }
    if (!call_) {
      const auto channel = link_.channel();
      if (!channel) return std::nullopt;
      call_ = std::make_unique<Call>(channel, request());
    }
    call_->advance();
    fraction_ = call_->fraction;
    if (!call_->has_ended && call_->silence() < timeout) continue;

    const std::unique_ptr<Call> call = std::move(call_);
    if (call->result && !sends_module_ && call->result->cache() == name(Answer::unsent)) {
      sends_module_ = true;
      continue;
    }
    if (call->result) return accept(std::move(*call->result));
    const std::string reason = call->has_ended
                                   ? call->status.error_message()
                                   : fmt::format("it was silent for {:.1f} s", timeout.count());
    failures_ += call->has_ended ? 1 : kFailuresPerSilence;
    if (failures_ >= kMostFailures || is_final(call->status.error_code())) return give_up(reason);
    log(Severity::info, "asking the pool again for {:.12}: {:.500}", identity_.key(), reason);
    next_try_ = Clock::now() + kFirstPause * (1 << (failures_ - 1));
  }
}

v1::CompileRequest ForwardedCompile::request() const {
  v1::CompileRequest request = spec_.options;
  request.set_module_digest(module_digest_);
  if (sends_module_) request.set_module(spec_.module);
  if (!spec_.external) {
    request.set_level(identity_.level());
    request.set_target(identity_.target());
  }
  request.set_expected_key(identity_.key());
  request.set_label(host_name());
  request.set_client_version(HLOD_VERSION);
  request.set_revision(protocol::revision_needed_by(request));
  return request;
}

std::optional<Answer> ForwardedCompile::accept(v1::CompileResponse response) {
  if (response.key() != identity_.key()) return give_up("it answered with another key");
  const Answer::Source source = response.cache() == name(Answer::miss)     ? Answer::miss
                                : response.cache() == name(Answer::joined) ? Answer::joined
                                                                           : Answer::remote;
  std::string executable = std::move(*response.mutable_executable());
  response.clear_executable();
  Answer answer = answer_from(std::move(response), std::move(executable));
  answer.source = source;
  return answer;
}

std::nullopt_t ForwardedCompile::give_up(std::string_view reason) {
  log(Severity::warning, "compiling {:.12} here, since the pool did not: {:.500}", identity_.key(),
      reason);
  link_.probe_soon();
  return std::nullopt;
}

}  // namespace hlod::daemon
