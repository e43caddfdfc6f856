// One attempt at a call to the daemon at a known endpoint.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/compiled.h"
#include "client/connect/retry.h"
#include "proto/endpoint.h"

namespace hlod::client {

/// Thrown when the endpoint is held by another user's process, which is not trusted or refuses this
/// user.
struct ForeignEndpoint : Error {
  explicit ForeignEndpoint(const std::string& message) : Error(Fault::environment, message) {}
};

struct Call {
  std::string_view method;
  std::string_view request;  ///< Serialized.
};

/// Calls a method of service.proto once, over HTTP. Returns the daemon's process, according to the
/// kernel, or nothing if nobody listens.
///
/// Throws the failure that the daemon reports, or protocol::Unavailable if the connection is lost.
/// Throws ForeignEndpoint if the daemon refuses this user, or if it is not trusted, in which case
/// nothing has been sent to it.
std::optional<ucred> call_daemon(const Settings& settings, const Endpoint& endpoint,
                                 const Call& call, Retry& retry,
                                 google::protobuf::MessageLite& response);

/// Like call_daemon for the method Compile, but faster, because it uses a FrameConnection if the
/// daemon accepts one. `request` does not hold the module. `progress` is kept up to date while the
/// call waits, and is empty while nothing is known.
std::optional<Compiled> call_compile(const Settings& settings, const Endpoint& endpoint,
                                     const v1::CompileRequest& request, std::string_view module,
                                     Retry& retry, v1::Job& progress);

}  // namespace hlod::client
