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

#include "daemon/transport/grpc_status.h"
#include "daemon/transport/monitoring.h"
#include "proto/health.grpc.pb.h"
#include "proto/service.grpc.pb.h"

namespace hlod::daemon {
namespace {

using Context = grpc::ServerContext;

constexpr std::chrono::seconds kTimeToSendLastAnswers{2};

class Methods final : public v1::Daemon::Service {
 public:
  Methods(daemon::Service& service, ClientConnection& client)
      : service_(service), client_(client) {}

  grpc::Status Compile(Context* context, const v1::CompileRequest* request,
                       v1::CompileResponse* response) override {
    return call(context, [&] { *response = compile(context, *request, {}); });
  }

  /// A write blocks while the client does not read. So another thread drives the job, for which
  /// others may be waiting.
  grpc::Status CompileWithProgress(Context* context, const v1::CompileRequest* request,
                                   grpc::ServerWriter<v1::CompileEvent>* events) override {
    return call(context, [&] {
      std::mutex mutex;
      v1::CompileEvent unsent;
      auto result = std::async(std::launch::async, [&] {
        return compile(context, *request, [&](const v1::Job& job) {
          const std::lock_guard lock(mutex);
          *unsent.mutable_progress() = job;
        });
      });
      while (result.wait_for(Caller::kCheckInterval) == std::future_status::timeout) {
        std::unique_lock lock(mutex);
        const v1::CompileEvent event = std::exchange(unsent, {});
        lock.unlock();
        if (event.has_progress()) events->Write(event);
      }
      *unsent.mutable_result() = result.get();
      events->Write(unsent);
    });
  }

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
  grpc::Status call(Context* context, const std::function<void()>& work) try {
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

  v1::CompileResponse compile(Context* context, const v1::CompileRequest& request,
                              std::function<void(const v1::Job&)> on_progress) {
    const Answer answer = service_.compile(
        take_request(request),
        {client_.peer(), [&] { return context->IsCancelled(); }, std::move(on_progress)});
    v1::CompileResponse response = describe(answer);
    if (answer.artifact) response.set_executable(answer.artifact->hlox);
    return response;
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

/// Answers every call without reading its request, which could be large.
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

/// For good: it would otherwise start and stop its threads with every connection.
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

  // gRPC gets a copy of the socket, and this one shows when either end has hung up.
  Descriptor copy(::fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
  if (!server || !copy) fail(Fault::environment, "gRPC did not start: {}", describe_errno());
  grpc::AddInsecureChannelFromFd(server.get(), copy.release());
  pollfd hang_up{.fd = connection.get()};
  while (::poll(&hang_up, 1, kTickMilliseconds) <= 0 && !client.should_close()) {
  }
  server->Shutdown(std::chrono::system_clock::now() + kTimeToSendLastAnswers);
}

}  // namespace hlod::daemon
