#include "client/connect/call.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <pwd.h>
#include <unistd.h>

#include <atomic>

#include "client/connect/http.h"
#include "client/version.h"

namespace hlod::client {
namespace {

constexpr long kForbidden = 403;
constexpr long kNotFound = 404;

/// `account` is a name or a number.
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

struct Exchange {
  ucred daemon{.uid = kNobody};  ///< It stays so if the listener's queue is full.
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
    made.trusted =
        is_own_user_or_root(made.daemon) ||
        is_account(made.daemon.uid, settings.service_user.empty() ? "hlod" : settings.service_user);
    return made.trusted;
  };
  made.answer = http_post({.socket_name = endpoint.name(),
                           .path = fmt::format("/v1/{}", call.method),
                           .body = {call.head, call.tail},
                           .tick = [&] { return retry.tick(); },
                           .approve = approve,
                           .may_reuse = call.method == "Compile"});
  // Whoever was at the end of a kept connection has gone.
  if (made.answer.ending == HttpAnswer::unconnected) return {};
  return made;
}

/// Tells a daemon that does not serve this user from one that forbids one request, or has died.
/// A dying one may yet take one more connection, but not two.
bool refuses_this_user(const Settings& settings, const Endpoint& endpoint, Retry& retry) {
  for (int probe = 0; probe < 2; ++probe) {
    if (!exchange(settings, endpoint, {"Status"}, retry).was_turned_away()) return false;
  }
  return true;
}

/// Reads an answer to Compile. The executable may be hundreds of megabytes, so it stays in the
/// body's memory, which the response takes over.
bool parse_compiled(std::string& body, v1::CompileResponse& response) {
  using google::protobuf::internal::WireFormatLite;
  constexpr uint32_t kExecutableTag = WireFormatLite::MakeTag(
      v1::CompileResponse::kExecutableFieldNumber, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(body.data()),
                                                static_cast<int>(body.size()));
  std::string other_fields;
  int start = 0, size = 0;
  for (int field = 0; field < std::ssize(body); field = stream.CurrentPosition()) {
    if (const uint32_t tag = stream.ReadTag(); tag == kExecutableTag) {
      if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return false;
      start = stream.CurrentPosition() - size;
    } else {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      other_fields.append(body, field, stream.CurrentPosition() - field);
    }
  }
  if (!response.ParseFromString(other_fields)) return false;
  body.resize(start + size);
  response.set_executable(std::move(body.erase(0, start)));
  return true;
}

bool parse_answer(std::string& body, google::protobuf::MessageLite& response) {
  auto* compiled = dynamic_cast<v1::CompileResponse*>(&response);
  return compiled ? parse_compiled(body, *compiled) : response.ParseFromString(body);
}

[[noreturn]] void raise_foreign_endpoint(const Endpoint& endpoint, const Exchange& made) {
  throw ForeignEndpoint(fmt::format(
      "{} is held by uid {}, {} uid {}: choose another endpoint", endpoint.text(), made.daemon.uid,
      made.trusted ? "who does not serve" : "who is not trusted by", ::geteuid()));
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
    raise_foreign_endpoint(endpoint, made);
  }
  if (answer.ending == HttpAnswer::hung_up) {
    throw protocol::Unavailable(
        fmt::format("lost the connection to the daemon at {}", endpoint.text()));
  }
  if (answer.status == kNotFound && call.method != "Status") {
    v1::StatusResponse status;
    call_daemon(settings, endpoint, {"Status"}, retry, status);
    raise_mismatch(status.version(), fmt::format("has no method {}", call.method));
  }
  if (answer.ending == HttpAnswer::whole) {
    if (answer.status == HttpAnswer::kOk && parse_answer(answer.body, response)) return made.daemon;
    if (v1::Failure failure; failure.ParseFromString(answer.body) && failure.kind() != 0) {
      // The daemon knows only what was left of the deadline, so ours is the one to name.
      if (failure.kind() == v1::Failure::CANCELLED) retry.time_left();
      protocol::raise(failure);
    }
  }
  fail(Fault::environment, "what answers at {} is not an hlod daemon", endpoint.text());
}

}  // namespace hlod::client
