#include "daemon/transport/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/timerfd.h>

#include <thread>

#include "daemon/log.h"
#include "daemon/transport/frames.h"
#include "daemon/transport/grpc.h"
#include "daemon/transport/http.h"
#include "daemon/transport/monitoring.h"
#include "support/blocking.h"

namespace hlod::daemon {
namespace {

constexpr std::chrono::milliseconds kDrainInterval{2};
constexpr std::chrono::seconds kTimeToSendErrors{1};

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
    about_to_block();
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

struct Server::Session {
  Session(Descriptor accepted, ConnectionManager& manager)
      : socket(std::move(accepted)), client(manager, socket.get()) {}

  Descriptor socket;
  ClientConnection client;
  std::optional<FrameServer> frames;
  EventLoop::Handler on_readable;
  std::atomic<bool> has_own_thread = false;
};

Server::Server(Descriptor socket, const Config& config, Service& service)
    : service_(service),
      connections_(config, service.counters()),
      timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      socket_(std::move(socket)) {
  ::fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  const itimerspec each_second{.it_interval = {.tv_sec = 1}, .it_value = {.tv_sec = 1}};
  ::timerfd_settime(timer_.get(), 0, &each_second, nullptr);
  loop_.watch(timer_.get(), on_timer_);
  loop_.watch(socket_.get(), on_connection_);
}

Server::~Server() { drain({}); }

bool Server::is_serving() {
  if (!is_healthy(service_, connections_)) return false;
  const std::lock_guard lock(mutex_);
  return std::exchange(has_accepted_, false) || (!connections_.is_saturated && !loop_.is_stalled());
}

void Server::drain(std::chrono::duration<double> grace) {
  {
    const std::lock_guard lock(mutex_);
    if (!socket_) return;
    connections_.serving_state = ServingState::draining;
    loop_.forget(socket_.get());
    socket_ = {};
  }
  const auto wait_for_sessions = [&](std::chrono::duration<double> longest) {
    const auto start = std::chrono::steady_clock::now();
    while (connections_.count() > 0 && std::chrono::steady_clock::now() - start < longest) {
      close_idle_sessions();
      std::this_thread::sleep_for(kDrainInterval);
    }
  };
  wait_for_sessions(grace);
  service_.interrupt();
  wait_for_sessions(kTimeToSendErrors);
  connections_.serving_state = ServingState::closed;
  wait_for_sessions(std::chrono::duration<double>::max());
}

void Server::accept() {
  std::unique_lock lock(mutex_);
  if (!socket_) return;
  const bool has_room = connections_.count() < connections_.capacity();
  Descriptor socket(
      has_room ? ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1);
  // Without room or descriptors, the listener rests until a connection ends.
  connections_.is_saturated = !socket && (!has_room || errno != EAGAIN);
  if (!connections_.is_saturated) loop_.watch(socket_.get(), on_connection_);
  if (!socket) return;
  has_accepted_ = true;
  const auto session = sessions_.emplace(sessions_.end(), std::move(socket), connections_);
  lock.unlock();

  if (session->client.should_drop_at_once()) return end(session);
  session->on_readable = [this, session] { serve(session); };
  try {
    loop_.watch(session->socket.get(), session->on_readable);
  } catch (const Error&) {
    end(session);
    throw;
  }
}

/// Call with the lock held.
void Server::resume_accepting() {
  if (!socket_ || !connections_.is_saturated) return;
  loop_.watch(socket_.get(), on_connection_);
  connections_.is_saturated = false;
}

void Server::tick() {
  uint64_t ticks = 0;
  std::ignore = ::read(timer_.get(), &ticks, sizeof ticks);
  loop_.watch(timer_.get(), on_timer_);
  close_idle_sessions();
  service_.release_unused_memory();
  const std::lock_guard lock(mutex_);
  resume_accepting();
}

/// Makes them readable, so that the loop ends them. A request that has just arrived is still
/// answered.
void Server::close_idle_sessions() {
  const std::lock_guard lock(mutex_);
  for (const Session& session : sessions_) {
    if (session.has_own_thread) continue;
    if (session.client.should_close() || session.client.idle_time() > kIdleTimeout) {
      ::shutdown(session.socket.get(), SHUT_RD);
    }
  }
}

void Server::serve(Sessions::iterator session) {
  try {
    if (serve_next(*session)) return loop_.watch(session->socket.get(), session->on_readable);
  } catch (const Channel::Closed&) {
    return end(session);
  } catch (...) {
    end(session);
    throw;
  }
  end(session);
}

/// Returns whether the connection goes on.
bool Server::serve_next(Session& session) {
  if (session.frames) return session.frames->serve_request();
  const Protocol protocol = protocol_of(session.socket.get(), session.client);
  if (protocol == Protocol::none) return false;
  if (protocol == Protocol::frames) {
    return session.frames.emplace(session.socket.get(), session.client, service_).greet();
  }
  about_to_block();
  session.has_own_thread = true;
  (protocol == Protocol::http ? serve_http : serve_grpc)(session.socket, session.client, service_);
  return false;
}

void Server::end(Sessions::iterator session) {
  loop_.forget(session->socket.get());
  const std::lock_guard lock(mutex_);
  sessions_.erase(session);
  resume_accepting();
}

}  // namespace hlod::daemon
