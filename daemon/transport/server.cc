#include "daemon/transport/server.h"

#include <poll.h>

#include <csignal>
#include <thread>

#include "daemon/log.h"
#include "daemon/transport/frames.h"
#include "daemon/transport/grpc.h"
#include "daemon/transport/monitoring.h"

namespace hlod::daemon {
namespace {

constexpr int kMostSpareThreads = 4;
constexpr std::chrono::milliseconds kPause{10};
constexpr std::chrono::seconds kTimeToSendErrors{1};

/// The signal that wakes a thread from accept(). Shutting the socket down would do so too, but
/// would break systemd's copy of it.
constexpr int kWakeUp = SIGURG;

enum class Protocol { none, frames, http, grpc };

/// Looks at the first two bytes. HTTP/2 opens with "PRI" and frames with "HLOD", and no method that
/// the daemon serves over HTTP/1.1 starts like either.
Protocol protocol_of(int connection, const ClientConnection& client) {
  for (;;) {
    std::array<char, 2> first{};
    const ssize_t seen = ::recv(connection, first.data(), first.size(), MSG_PEEK);
    if (first == std::array{'H', 'L'}) return Protocol::frames;
    if (first == std::array{'P', 'R'}) return Protocol::grpc;
    if (seen == 2) return Protocol::http;
    if (seen == 0 || (seen < 0 && errno != EAGAIN)) break;
    if (client.should_close() || client.idle_time() > kIdleTimeout) break;
    // A single byte keeps the socket readable, so in that case the poll waits only for a hang-up.
    pollfd event{.fd = connection, .events = static_cast<short>(seen < 0 ? POLLIN : POLLRDHUP)};
    if (::poll(&event, 1, kTickMilliseconds) > 0 && seen == 1) break;
  }
  return Protocol::none;
}

}  // namespace

Descriptor listen_at(const Endpoint& endpoint) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  int error = socket ? endpoint.bind(socket.get()) : errno;
  if (error == EADDRINUSE) return {};
  if (error == 0 && ::listen(socket.get(), SOMAXCONN) != 0) error = errno;
  if (error != 0) {
    fail(Fault::environment, "cannot listen at {}: {}", endpoint.text(), describe_errno(error));
  }
  return socket;
}

Server::Server(Descriptor socket, const Config& config, Service& service)
    : socket_(std::move(socket)), service_(service), connections_(config, service.counters()) {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) {};
  ::sigaction(kWakeUp, &interrupt, nullptr);
  sigset_t wake_up;
  sigemptyset(&wake_up);
  sigaddset(&wake_up, kWakeUp);
  ::pthread_sigmask(SIG_UNBLOCK, &wake_up, nullptr);

  const std::lock_guard lock(mutex_);
  add_thread();
}

Server::~Server() {
  if (socket_) drain({});
}

bool Server::is_serving() {
  if (!is_healthy(service_, connections_)) return false;
  const std::lock_guard lock(mutex_);
  return std::exchange(has_accepted_, false) || !connections_.is_saturated;
}

void Server::drain(std::chrono::duration<double> grace) {
  const auto all_ended = [&] { return threads_ == 0; };
  std::unique_lock lock(mutex_);
  connections_.serving_state = ServingState::draining;
  // A thread that is just about to block misses the signal, so it is repeated until all have
  // stopped.
  do {
    for (const pthread_t thread : accepting_) ::pthread_kill(thread, kWakeUp);
  } while (!changed_.wait_for(lock, kPause, [&] { return accepting_.empty(); }));
  socket_ = {};

  changed_.wait_for(lock, grace, all_ended);
  service_.interrupt();
  changed_.wait_for(lock, kTimeToSendErrors, all_ended);
  connections_.serving_state = ServingState::closed;
  changed_.wait(lock, all_ended);
}

/// Call with the lock held.
void Server::add_thread() {
  std::thread thread([this] { accept_and_serve(); });
  accepting_.push_back(thread.native_handle());
  thread.detach();
  ++threads_;
}

void Server::accept_and_serve() {
  std::unique_lock lock(mutex_, std::defer_lock);
  for (HttpServer http(service_);;) {
    try {
      serve(accept(), http);
    } catch (const std::exception& error) {
      log(Severity::error, "cannot serve a connection: {}", error.what());
    }
    lock.lock();
    if (connections_.serving_state != ServingState::open || accepting_.size() >= kMostSpareThreads)
      break;
    accepting_.push_back(::pthread_self());
    connections_.is_saturated = false;
    lock.unlock();
  }
  --threads_;
  changed_.notify_all();
}

/// Returns an empty descriptor once the server is draining. It leaves another thread accepting, if
/// it can.
Descriptor Server::accept() {
  Descriptor connection;
  while (!connection && connections_.serving_state == ServingState::open) {
    connection =
        Descriptor(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection || errno == EINTR) continue;
    connections_.is_saturated =
        true;  // Most likely out of descriptors, until some connection ends.
    std::this_thread::sleep_for(kPause);
  }
  const std::lock_guard lock(mutex_);
  std::erase(accepting_, ::pthread_self());
  has_accepted_ = true;
  if (connections_.serving_state != ServingState::open) {
    changed_.notify_all();
  } else if (accepting_.empty() && threads_ < connections_.capacity()) {
    try {
      add_thread();
    } catch (const std::system_error& error) {
      log(Severity::warning, "connections must wait, for want of a thread: {}", error.what());
    }
  }
  connections_.is_saturated = accepting_.empty();
  return connection;
}

void Server::serve(Descriptor connection, HttpServer& http) {
  if (!connection) return;
  ClientConnection client(connections_, connection.get());
  if (client.should_drop_at_once()) return;
  switch (protocol_of(connection.get(), client)) {
    case Protocol::frames: return serve_frames(std::move(connection), client, service_);
    case Protocol::http: return http.serve(std::move(connection), client);
    case Protocol::grpc: return serve_grpc(connection, client, service_);
    case Protocol::none: return;
  }
}

}  // namespace hlod::daemon
