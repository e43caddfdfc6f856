#include "daemon/fleet/listener.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "daemon/fleet/tls.h"
#include "daemon/transport/grpc_service.h"
#include "proto/endpoint.h"
#include "proto/protocol.h"
#include "support/sha256.h"

namespace hlod::daemon {
namespace {

using Clock = std::chrono::steady_clock;
using Context = grpc::ServerContext;

/// Each call has a thread. Beyond this number, callers get RESOURCE_EXHAUSTED.
constexpr int kMostCalls = 4096;
constexpr int kMostIdleThreads = 256;
/// Progress events also tell a host that the member is alive during a long compile.
constexpr std::chrono::milliseconds kProgressInterval{500};

auto server_credentials(const FleetConfig& config) {
  tls::TlsServerCredentialsOptions options(tls::watch_files(config));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

}  // namespace

class FleetMethods final : public GrpcService {
 public:
  explicit FleetMethods(daemon::Service& service) : service_(service) {}

  grpc::Status Status(Context* context, const v1::StatusRequest* request,
                      v1::StatusResponse* response) override {
    return call(context, [&] {
      if (!service_.can_compile()) throw protocol::Unavailable("a member cannot start workers");
      const v1::StatusResponse whole = service_.status(*request, kCaller);
      response->set_version(whole.version());
      response->set_revision(whole.revision());
      response->set_compiler(whole.compiler());
      *response->mutable_targets() = whole.targets();
    });
  }

 private:
  static constexpr Peer kCaller{.uid = kNobody};

  grpc::Status call(Context*, const std::function<void()>& work) override try {
    work();
    return grpc::Status::OK;
  } catch (const std::exception& error) {
    return status_of(protocol::failure_from(error));
  }

  Answer compile(Context* context, v1::CompileRequest request,
                 const SendProgress& send_progress) override {
    if (!request.stored_key().empty() || !request.alias().empty() ||
        request.on_miss() != v1::CompileRequest::COMPILE) {
      throw protocol::Forbidden("a pool takes no stored_key, alias or on_miss: send the module");
    }
    // All hosts count as one user, so one host's false digest would mislead the others.
    if (!request.module_digest().empty() && !request.module().empty() &&
        request.module_digest() != sha256_hex(request.module())) {
      throw protocol::Forbidden(
          "a pool takes only the module's SHA-256, in hex, as its module_digest");
    }
    const auto report = [&, last_report = Clock::now()](const v1::Job& job) mutable {
      if (!send_progress || Clock::now() - last_report < kProgressInterval) return;
      last_report = Clock::now();
      v1::Job progress;  // The other fields may describe another host's request.
      progress.set_phase(job.phase());
      progress.set_fraction(job.fraction());
      send_progress(progress);
    };
    Answer answer = service_.compile(std::move(request),
                                     {kCaller, [&] { return context->IsCancelled(); }, report});
    answer.details.clear_recompile();  // It would quote another host's module.
    return answer;
  }

  daemon::Service& service_;
};

struct Listener::Parts {
  FleetMethods methods;
  std::unique_ptr<grpc::Server> server;
};

Listener::Listener(const FleetConfig& config, Service& service)
    : parts_(new Parts{FleetMethods(service)}) {
  const std::string address = config.listen->text();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, server_credentials(config))
      .RegisterService(&parts_->methods)
      .SetMaxReceiveMessageSize(protocol::kLargestRequest)
      .SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostCalls))
      // By default all but two idle threads end, so under load each call would start one.
      .SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMostIdleThreads)
      // With SO_REUSEPORT, a second daemon could share the port, and take half of this one's
      // requests.
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
      .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000)
      // Pings detect a host that has vanished, so that its compile can be stopped.
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    fail(Fault::environment, "cannot listen at {}: it is in use, or no address of this machine",
         address);
  }
  log(Severity::info, "serves other machines at {}", address);
}

Listener::~Listener() { drain({}); }

void Listener::drain(std::chrono::duration<double> grace) {
  if (!is_open_.exchange(false)) return;
  parts_->server->Shutdown(std::chrono::system_clock::now() +
                           std::chrono::duration_cast<std::chrono::milliseconds>(grace));
}

}  // namespace hlod::daemon
