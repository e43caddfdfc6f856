#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/connect/retry.h"
#include "proto/endpoint.h"

namespace hlod::client {

/// The endpoint belongs to another user, who is not to be trusted or will not serve this one.
struct ForeignEndpoint : Error {
  explicit ForeignEndpoint(const std::string& message) : Error(Fault::environment, message) {}
};

struct Call {
  std::string_view method;
  std::string_view head;  ///< The serialized request is `head` and then `tail`.
  std::string_view tail;
};

/// Makes one attempt. Returns the listener as the kernel tells it, or nothing if nobody listens.
/// Throws the daemon's failure; or ForeignEndpoint, before a byte is sent to one who is not
/// trusted; or protocol::Unavailable for a lost connection.
std::optional<ucred> call_daemon(const Settings& settings, const Endpoint& endpoint,
                                 const Call& call, Retry& retry,
                                 google::protobuf::MessageLite& response);

}  // namespace hlod::client
