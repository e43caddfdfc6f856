#include "client/connect/call.h"

#include <pwd.h>
#include <unistd.h>

#include <atomic>

#include "client/connect/frame_connection.h"
#include "client/connect/http.h"
#include "client/version.h"

namespace hlod::client {
namespace {

constexpr long kForbidden = 403;
constexpr long kNotFound = 404;

/// Whether `uid` belongs to `account`, which is a name or a number.
bool is_account(uid_t uid, const std::string& account) {
  if (account == std::to_string(uid)) return true;
  // A look-up may read files or ask a server, so the last match is remembered.
  static std::atomic<size_t> last_match;
  const size_t match = std::hash<std::string>()(fmt::format("{}:{}", account, uid));
  if (last_match == match) return true;

  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 << 10> strings{};
  ::getpwnam_r(account.c_str(), &entry, strings.data(), strings.size(), &found);
  if (!found || found->pw_uid != uid) return false;
  last_match = match;
  return true;
}

bool is_trusted(const ucred& daemon, const Settings& settings) {
  return is_own_user_or_root(daemon) ||
         is_account(daemon.uid, settings.service_user.empty() ? "hlod" : settings.service_user);
}

struct Exchange {
  ucred daemon{.uid = kNobody};  ///< kNobody if no connection was made.
  bool trusted = false;
  HttpAnswer answer;

  bool was_turned_away() const {
    return trusted && (answer.ending == HttpAnswer::hung_up || answer.status == kForbidden);
  }
};

Exchange exchange(const Settings& settings, const Endpoint& endpoint, const Call& call,
                  Retry& retry) {
  Exchange made;
  const auto approve = [&](int socket) {
    made.daemon = peer_of(socket);
    made.trusted = is_trusted(made.daemon, settings);
    return made.trusted;
  };
  made.answer = http_post({.socket_name = endpoint.name(),
                           .path = fmt::format("/v1/{}", call.method),
                           .body = call.request,
                           .tick = [&] { return retry.tick(); },
                           .approve = approve});
  return made;
}

/// Distinguishes a daemon that refuses this user from one that forbade a single request, or has
/// died. A dying daemon may still accept one more connection, but not two.
bool refuses_this_user(const Settings& settings, const Endpoint& endpoint, Retry& retry) {
  for (int probe = 0; probe < 2; ++probe) {
    if (!exchange(settings, endpoint, {"Status"}, retry).was_turned_away()) return false;
  }
  return true;
}

[[noreturn]] void raise_foreign_endpoint(const Endpoint& endpoint, const ucred& daemon,
                                         bool trusted) {
  throw ForeignEndpoint(fmt::format(
      "{} is held by uid {}, {} uid {}: choose another endpoint", endpoint.text(), daemon.uid,
      trusted ? "who does not serve" : "who is not trusted by", ::geteuid()));
}

[[noreturn]] void raise_lost_connection(const Endpoint& endpoint) {
  throw protocol::Unavailable(
      fmt::format("lost the connection to the daemon at {}", endpoint.text()));
}

/// Throws the Failure that `serialized` holds, or else says that the server is not a daemon.
[[noreturn]] void raise_failure(const Endpoint& endpoint, const std::string& serialized,
                                const Retry& retry) {
  if (v1::Failure failure; failure.ParseFromString(serialized) && failure.kind() != 0) {
    // The daemon knows only what was left of the deadline. This throws with the whole of it.
    if (failure.kind() == v1::Failure::CANCELLED) retry.time_left();
    protocol::raise(failure);
  }
  fail(Fault::environment, "what answers at {} is not an hlod daemon", endpoint.text());
}

Compiled compile_on(std::unique_ptr<FrameConnection> connection, const Endpoint& endpoint,
                    const v1::CompileRequest& request, std::string_view module, Retry& retry,
                    v1::Job& progress) try {
  Frame answer = connection->compile(request, module, [&] { retry.tick(); }, progress);
  progress.Clear();
  Compiled compiled;
  if (answer.kind != Frame::done || !compiled.details.ParseFromString(answer.head)) {
    raise_failure(endpoint, answer.head, retry);
  }
  compiled.executable = answer.file ? SharedBytes::mapping(answer.file) : std::move(answer.body);
  FrameConnection::keep_idle(std::move(connection));
  return compiled;
} catch (const Channel::Closed&) {
  progress.Clear();
  raise_lost_connection(endpoint);
}

}  // namespace

std::optional<ucred> call_daemon(const Settings& settings, const Endpoint& endpoint,
                                 const Call& call, Retry& retry,
                                 google::protobuf::MessageLite& response) {
  Exchange made = exchange(settings, endpoint, call, retry);
  HttpAnswer& answer = made.answer;
  if (made.daemon.uid == kNobody) return std::nullopt;
  if (!made.trusted || (made.was_turned_away() && made.daemon.uid != ::geteuid() &&
                        refuses_this_user(settings, endpoint, retry))) {
    raise_foreign_endpoint(endpoint, made.daemon, made.trusted);
  }
  if (answer.ending == HttpAnswer::hung_up) raise_lost_connection(endpoint);
  if (answer.status == kNotFound && call.method != "Status") {
    v1::StatusResponse status;
    call_daemon(settings, endpoint, {"Status"}, retry, status);
    raise_mismatch(status.version(), fmt::format("has no method {}", call.method));
  }
  if (answer.ending != HttpAnswer::whole) raise_failure(endpoint, "", retry);
  if (answer.status != HttpAnswer::kOk || !response.ParseFromString(answer.body)) {
    raise_failure(endpoint, answer.body, retry);
  }
  return made.daemon;
}

std::optional<Compiled> call_compile(const Settings& settings, const Endpoint& endpoint,
                                     const v1::CompileRequest& request, std::string_view module,
                                     Retry& retry, v1::Job& progress) {
  if (auto idle = FrameConnection::take_idle(endpoint);
      idle && is_trusted(idle->daemon(), settings)) {
    try {
      return compile_on(std::move(idle), endpoint, request, module, retry, progress);
    } catch (const protocol::Busy&) {
      throw;
    } catch (const protocol::Unavailable&) {
      // A daemon may close an idle connection at any time, and one that is stopping may already
      // have a successor. Neither should use up a try, so a new connection follows.
    }
  }

  auto connection = FrameConnection::open(endpoint);
  if (!connection) return std::nullopt;
  if (!is_trusted(connection->daemon(), settings)) {
    raise_foreign_endpoint(endpoint, connection->daemon(), /*trusted=*/false);
  }
  if (connection->handshake([&] { retry.tick(); })) {
    return compile_on(std::move(connection), endpoint, request, module, retry, progress);
  }
  connection.reset();

  // The daemon knows no frames, or refuses this user and will say so over HTTP.
  std::string body = protocol::serialize_up_to_field(
      request, v1::CompileRequest::kModuleFieldNumber, module.size());
  Compiled compiled;
  if (!call_daemon(settings, endpoint, {"Compile", body.append(module)}, retry, compiled.details)) {
    return std::nullopt;
  }
  compiled.executable = std::exchange(*compiled.details.mutable_executable(), {});
  return compiled;
}

}  // namespace hlod::client
