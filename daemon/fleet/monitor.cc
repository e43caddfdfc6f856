#include "daemon/fleet/monitor.h"

#include <microhttpd.h>
#include <netdb.h>

#include "daemon/transport/monitoring.h"
#include "support/descriptor.h"

namespace hlod::daemon {
namespace {

constexpr unsigned kMostConnections = 256;
constexpr unsigned kIdleTimeoutSeconds = 5;

Descriptor listen_on_tcp(const Address& address) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int unknown =
      ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &first);
  if (unknown) {
    fail(Fault::environment, "cannot listen at {}: {}", address.text(), ::gai_strerror(unknown));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, ::freeaddrinfo);

  Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int yes = 1;
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    fail(Fault::environment, "cannot listen at {}: {}", address.text(), describe_errno());
  }
  return socket;
}

}  // namespace

Monitor::Monitor(const Address& address, Service& service, const ConnectionManager& connections,
                 const Listener* listener)
    : service_(service), connections_(connections), listener_(listener) {
  const MHD_AccessHandlerCallback answer = [](void* self, MHD_Connection* connection,
                                              const char* path, const char* method, const char*,
                                              const char*, size_t*, void**) {
    auto [status, text] = static_cast<Monitor*>(self)->page(method, path);
    MHD_Response* response =
        MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    const MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
  };
  server_ = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr,  //
                             answer, this,                                                      //
                             MHD_OPTION_LISTEN_SOCKET, listen_on_tcp(address).release(),        //
                             MHD_OPTION_CONNECTION_LIMIT, kMostConnections,                     //
                             MHD_OPTION_CONNECTION_TIMEOUT, kIdleTimeoutSeconds, MHD_OPTION_END);
  if (!server_) fail(Fault::environment, "libmicrohttpd did not start: {}", describe_errno());
}

Monitor::~Monitor() { MHD_stop_daemon(server_); }

Monitor::Page Monitor::page(std::string_view method, std::string_view path) try {
  const bool reads = method == "GET" || method == "HEAD";
  if (reads && path == "/metrics") return {200, metrics_text(service_, connections_)};
  if (!reads || path != "/healthz") return {404, "this port has GET /healthz and GET /metrics\n"};
  if (is_healthy(service_, connections_) && (!listener_ || listener_->is_open()))
    return {200, "ok\n"};
  return {503, "the daemon is stopping, or cannot start workers\n"};
} catch (const std::exception& error) {
  return {500, error.what()};
}

}  // namespace hlod::daemon
