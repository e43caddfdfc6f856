#pragma once

#include <grpcpp/support/status.h>
#include <malloc.h>

#include "proto/protocol.h"
#include "support/text.h"

namespace hlod::daemon {

inline grpc::StatusCode code_of(v1::Failure::Kind kind) {
  switch (kind) {
    case v1::Failure::REFUSED:
    case v1::Failure::USAGE: return grpc::INVALID_ARGUMENT;
    case v1::Failure::ENVIRONMENT: return grpc::ABORTED;
    case v1::Failure::CANCELLED: return grpc::DEADLINE_EXCEEDED;
    case v1::Failure::FORBIDDEN: return grpc::PERMISSION_DENIED;
    case v1::Failure::UNAVAILABLE: return grpc::UNAVAILABLE;
    case v1::Failure::BUSY: return grpc::RESOURCE_EXHAUSTED;
    default: return grpc::INTERNAL;
  }
}

inline grpc::Status status_of(const v1::Failure& failure) {
  // The message travels in a header, escaped, and clients drop headers past 8 KiB.
  constexpr size_t kLongestMessage = 2000;
  return {code_of(failure.kind()), as_utf8(failure.message().substr(0, kLongestMessage))};
}

/// gRPC makes a request for one call, and has no use for it afterwards. It is const only in the
/// handler's signature, and taking it saves a copy of the module.
inline v1::CompileRequest&& take_request(const v1::CompileRequest& request) {
  // The message came in small buffers. They have been freed, but the allocator would keep them.
  constexpr size_t kLargestUntrimmed = 16 << 20;
  if (request.module().size() > kLargestUntrimmed) ::malloc_trim(0);
  return std::move(const_cast<v1::CompileRequest&>(request));
}

}  // namespace hlod::daemon
