#include "daemon/transport/grpc.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <poll.h>

#include <cmath>
#include <future>
#include <thread>

#include "daemon/transport/grpc_service.h"
#include "daemon/transport/monitoring.h"
#include "proto/health.grpc.pb.h"

namespace hlod::daemon {
namespace {

using Context = grpc::ServerContext;

constexpr std::chrono::seconds kTimeToSendLastAnswers{2};

class Methods final : public GrpcService {
 public:
  Methods(daemon::Service& service, ClientConnection& client)
      : service_(service), client_(client) {}

  grpc::Status Jobs(Context* context, const v1::JobsRequest* request,
                    v1::JobsResponse* response) override {
    return call(context, [&] { *response = service_.jobs(*request, client_.peer()); });
  }

  grpc::Status Cancel(Context* context, const v1::CancelRequest* request,
                      v1::CancelResponse* response) override {
    return call(context, [&] { *response = service_.cancel(*request, client_.peer()); });
  }

  grpc::Status Entries(Context* context, const v1::EntriesRequest* request,
                       v1::EntriesResponse* response) override {
    return call(context, [&] { *response = service_.entries(*request, client_.peer()); });
  }

  grpc::Status Status(Context* context, const v1::StatusRequest* request,
                      v1::StatusResponse* response) override {
    return call(context, [&] { *response = service_.status(*request, client_.peer()); });
  }

  grpc::Status Stop(Context* context, const v1::StopRequest* request,
                    v1::StopResponse* response) override {
    return call(context, [&] { *response = service_.stop(*request, client_.peer()); });
  }

 private:
  grpc::Status call(Context* context, const std::function<void()>& work) override try {
    const ClientConnection::Request under_way(client_);
    work();
    return grpc::Status::OK;
  } catch (const std::exception& error) {
    const v1::Failure failure = protocol::failure_from(error);
    if (failure.kind() == v1::Failure::BUSY) {
      context->AddTrailingMetadata(
          "grpc-retry-pushback-ms",
          std::to_string(std::lround(failure.retry_after_seconds() * 1e3)));
    }
    return status_of(failure);
  }

  Answer compile(Context* context, v1::CompileRequest request,
                 const SendProgress& send_progress) override {
    CallContext call{client_.peer(), [&] { return context->IsCancelled(); }};
    if (!send_progress) return service_.compile(std::move(request), call);

    // Sending blocks while the client does not read, and other clients may be waiting for the same
    // job. So a second thread drives the job, and this one sends its latest state.
    std::mutex mutex;
    std::optional<v1::Job> unsent;
    call.on_progress = [&](const v1::Job& job) {
      const std::lock_guard lock(mutex);
      unsent = job;
    };
    auto answer =
        std::async(std::launch::async, [&] { return service_.compile(std::move(request), call); });
    while (answer.wait_for(Caller::kCheckInterval) == std::future_status::timeout) {
      std::unique_lock lock(mutex);
      const std::optional<v1::Job> job = std::exchange(unsent, {});
      lock.unlock();
      if (job) send_progress(*job);
    }
    return answer.get();
  }

  daemon::Service& service_;
  ClientConnection& client_;
};

class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  Health(daemon::Service& service, ClientConnection& client) : service_(service), client_(client) {}

  grpc::Status Check(Context*, const Request* request, Response* response) override {
    response->set_status(state_of(request->service()));
    if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::NOT_FOUND, "the only service here is hlod.v1.Daemon"};
  }

  grpc::Status Watch(Context* context, const Request* request,
                     grpc::ServerWriter<Response>* changes) override {
    for (Response last; !context->IsCancelled();) {
      const bool is_stopping = client_.manager().serving_state != ServingState::open;
      if (const auto state = state_of(request->service()); state != last.status()) {
        last.set_status(state);
        changes->Write(last);
      }
      if (is_stopping) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(kTickMilliseconds));
    }
    return {grpc::UNAVAILABLE, "the daemon is stopping"};
  }

 private:
  Response::ServingStatus state_of(const std::string& name) {
    if (!name.empty() && name != v1::Daemon::service_full_name()) return Response::SERVICE_UNKNOWN;
    return is_healthy(service_, client_.manager()) ? Response::SERVING : Response::NOT_SERVING;
  }

  daemon::Service& service_;
  ClientConnection& client_;
};

/// Refuses every call of an unauthorized client without reading the request, which could be large.
class Refusal final : public grpc::CallbackGenericService {
 public:
  explicit Refusal(ClientConnection& client) : client_(client) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
    struct Reactor final : grpc::ServerGenericBidiReactor {
      void OnDone() override { delete this; }
    };
    auto* reactor = new Reactor;
    reactor->Finish(status_of(protocol::failure_from(client_.refusal())));
    return reactor;
  }

 private:
  ClientConnection& client_;
};

/// Initializes gRPC once and for all. Otherwise it would start and stop its threads for every
/// connection.
void start_library() {
  static std::once_flag started;
  std::call_once(started, [] {
    grpc_init();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
}

}  // namespace

void serve_grpc(const Descriptor& connection, ClientConnection& client, Service& service) {
  start_library();
  Methods methods(service, client);
  Health health(service, client);
  Refusal refusal(client);
  grpc::ServerBuilder builder;
  if (client.is_unauthorized()) {
    builder.RegisterCallbackGenericService(&refusal);
  } else {
    builder.RegisterService(&methods).RegisterService(&health);
    builder.SetMaxReceiveMessageSize(protocol::kLargestRequest);
  }
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                             static_cast<int>(std::chrono::milliseconds(kIdleTimeout).count()));
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();

  // gRPC takes ownership of a copy of the socket. The original is polled to see when either end
  // hangs up.
  Descriptor copy(::fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
  if (!server || !copy) fail(Fault::environment, "gRPC did not start: {}", describe_errno());
  grpc::AddInsecureChannelFromFd(server.get(), copy.release());
  pollfd hang_up{.fd = connection.get()};
  while (::poll(&hang_up, 1, kTickMilliseconds) <= 0 && !client.should_close()) {
  }
  server->Shutdown(std::chrono::system_clock::now() + kTimeToSendLastAnswers);
}

}  // namespace hlod::daemon
