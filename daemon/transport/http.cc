#include "daemon/transport/http.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <sys/un.h>

#include <cstdlib>
#include <optional>

#include "daemon/transport/routes.h"

namespace hlod::daemon {
namespace {

constexpr size_t kSmallAnswer = 128 << 10;

std::string_view header(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value ? value : "";
}

auto query_of(MHD_Connection* connection) {
  using Query = decltype(HttpRequest::query);
  const auto add = [](void* query, MHD_ValueKind, const char* name, size_t name_size,
                      const char* value, size_t value_size) {
    static_cast<Query*>(query)->emplace_back(std::string_view(name, name_size),
                                             std::string_view(value, value_size));
    return MHD_YES;
  };
  Query query;
  MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add, &query);
  return query;
}

/// A small answer is copied into one buffer, so that it leaves with its headers in one write. A
/// large executable is sent without a copy. The response takes ownership of `answer`.
MHD_Response* response_of(HttpResponse* answer) {
  const auto free = [](void* sent) { delete static_cast<HttpResponse*>(sent); };
  std::string& body = answer->body;
  const std::string_view tail = answer->tail ? answer->tail->hlox.view() : std::string_view();
  if (tail.size() <= kSmallAnswer) {
    body += tail;
    return MHD_create_response_from_buffer_with_free_callback_cls(body.size(), body.data(), free,
                                                                  answer);
  }
  const std::array<MHD_IoVec, 2> pieces = {
      {{body.data(), body.size()}, {tail.data(), tail.size()}}};
  return MHD_create_response_from_iovec(pieces.data(), pieces.size(), free, answer);
}

MHD_Result send(MHD_Connection* connection, HttpResponse answer) {
  auto kept = std::make_unique<HttpResponse>(std::move(answer));
  MHD_Response* response = response_of(kept.get());
  if (!response) return MHD_NO;

  const HttpResponse& sending = *kept.release();
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, sending.content_type);
  for (const auto& [name, value] : sending.headers)
    MHD_add_response_header(response, name, value.c_str());
  const MHD_Result queued = MHD_queue_response(connection, sending.status, response);
  MHD_destroy_response(response);
  return queued;
}

/// An instance of libmicrohttpd with no thread and no listening socket.
class Engine {
 public:
  Engine(Service& service, ClientConnection& client, int socket)
      : service_(service), client_(client), socket_(socket) {
    daemon_ = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET | MHD_USE_EPOLL | MHD_USE_TURBO, 0, nullptr,
                               nullptr, on_request, this,                                      //
                               MHD_OPTION_NOTIFY_COMPLETED, on_completed, this,                //
                               MHD_OPTION_CONNECTION_TIMEOUT, unsigned{kIdleTimeout.count()},  //
                               MHD_OPTION_NOTIFY_CONNECTION, on_connection, this, MHD_OPTION_END);
    if (!daemon_) fail(Fault::environment, "libmicrohttpd did not start: {}", describe_errno());
  }
  Engine(const Engine&) = delete;
  ~Engine() { MHD_stop_daemon(daemon_); }

  void serve() {
    // libmicrohttpd takes ownership of a copy of the socket.
    const int copy = ::fcntl(socket_, F_DUPFD_CLOEXEC, 0);
    const sockaddr_un unnamed{.sun_family = AF_UNIX};
    connected_ =
        copy >= 0 && MHD_add_connection(daemon_, copy, reinterpret_cast<const sockaddr*>(&unnamed),
                                        sizeof unnamed) == MHD_YES;
    while (connected_ && MHD_run_wait(daemon_, kTickMilliseconds) == MHD_YES) {
      if (connected_ && client_.should_close()) break;
    }
  }

 private:
  /// The state of one request, from its headers until its answer has been sent.
  struct Exchange {
    HttpRequest request;
    std::optional<ClientConnection::Request> under_way;
    std::optional<HttpResponse> refusal;  ///< Once there is one, the body is thrown away.
  };

  /// Called once for the headers, once for each piece of the body, and once more at its end.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               size_t* piece_size, void** /*state*/) try {
    Engine& engine = *static_cast<Engine*>(self);
    if (!engine.exchange_) return engine.begin(connection, method, path);
    if (*piece_size == 0) return engine.finish(connection);
    engine.receive({piece, std::exchange(*piece_size, 0)});
    return MHD_YES;
  } catch (const std::bad_alloc&) {
    return MHD_NO;
  }

  static void on_completed(void* self, MHD_Connection*, void**, MHD_RequestTerminationCode) {
    static_cast<Engine*>(self)->exchange_.reset();
  }

  static void on_connection(void* self, MHD_Connection*, void**,
                            MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) static_cast<Engine*>(self)->connected_ = false;
  }

  MHD_Result begin(MHD_Connection* connection, const char* method, const char* path) {
    auto& [request, under_way, refusal] = exchange_.emplace();
    request = {.method = method,
               .path = path,
               .query = query_of(connection),
               .content_type = std::string(header(connection, MHD_HTTP_HEADER_CONTENT_TYPE)),
               .context = {client_.peer(), [socket = socket_] { return has_hung_up(socket); }},
               .connections = &client_.manager()};
    const size_t announced =
        std::strtoull(header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH).data(), nullptr, 10);
    if (announced > largest_body(request)) return send(connection, refuse_as_too_large(request));
    try {
      under_way.emplace(client_);
      request.body.reserve(announced);
    } catch (const std::exception& error) {
      refusal = failure_response(request, error);
      // Most clients read no answer until they have sent the whole body, unless they sent Expect:
      // 100-continue.
      if (!header(connection, MHD_HTTP_HEADER_EXPECT).empty()) return finish(connection);
    }
    return MHD_YES;
  }

  /// The size of a chunked body is known only as it arrives, and libmicrohttpd cannot answer before
  /// its end.
  void receive(std::string_view piece) {
    auto& [request, under_way, refusal] = *exchange_;
    if (refusal) return;
    if (request.body.size() + piece.size() <= largest_body(request)) {
      request.body += piece;
    } else {
      refusal = refuse_as_too_large(request);
      std::string().swap(request.body);
    }
  }

  MHD_Result finish(MHD_Connection* connection) {
    auto& [request, under_way, refusal] = *exchange_;
    return send(connection, refusal ? *refusal : route(service_, request));
  }

  Service& service_;
  ClientConnection& client_;
  const int socket_;
  MHD_Daemon* daemon_;
  bool connected_ = false;
  std::optional<Exchange> exchange_;
};

}  // namespace

void serve_http(const Descriptor& connection, ClientConnection& client, Service& service) {
  Engine(service, client, connection.get()).serve();
}

}  // namespace hlod::daemon
