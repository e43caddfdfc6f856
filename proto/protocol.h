// The limits, errors and encoding helpers that go with service.proto.
#pragma once

#include <cstddef>
#include <string>

#include "proto/service.pb.h"
#include "support/error.h"

namespace hlod::protocol {

/// The revision of service.proto. Raise it when a request gains a field that a daemon must not
/// ignore.
inline constexpr uint32_t kRevision = 6;

/// The oldest revision that knows all that `request` asks for, so that an older daemon still serves
/// the requests that it can.
inline uint32_t revision_needed_by(const v1::CompileRequest& request) {
  if (!request.module_digest().empty()) return 6;
  if (!request.fixed().empty()) return 5;
  if (!request.describe_with_signature().empty()) return 4;
  if (request.partitions() > 1 || request.with_signature() || request.level() == "auto") return 3;
  return request.verify() ? 2 : 1;
}

inline bool names_only_an_alias(const v1::CompileRequest& request) {
  return !request.alias().empty() && request.module().empty() && request.module_digest().empty();
}

/// A module up to this size is sent at once, since that costs less than asking by its digest first.
inline constexpr size_t kLargestUnasked = 32 << 10;

inline constexpr const char* kProtobufType = "application/x-protobuf";
inline constexpr const char* kJsonType = "application/json";

inline constexpr size_t kLargestModule = size_t{1} << 30;
/// This is enough for the largest module in base64.
inline constexpr size_t kLargestRequest = kLargestModule / 2 * 3;
/// With the rest of its answer, this stays under protobuf's limit of 2 GiB.
inline constexpr size_t kLargestExecutable = size_t{2047} << 20;

/// Refuses a module past the limit.
void check_module_size(size_t bytes);

/// A transient failure, after which a retry may work.
struct Unavailable : Error {
  explicit Unavailable(const std::string& message) : Error(Fault::environment, message) {}
};

/// The daemon's queue is full.
struct Busy : Unavailable {
  Busy(const std::string& message, double retry_after_seconds)
      : Unavailable(message), retry_after_seconds(retry_after_seconds) {}

  double retry_after_seconds;
};

/// This user may not make that call.
struct Forbidden : Error {
  explicit Forbidden(const std::string& message) : Error(Fault::environment, message) {}
};

v1::Failure failure_from(const std::exception& error);
[[noreturn]] void raise(const v1::Failure& failure);
[[noreturn]] void raise_serialized(const std::string& failure);

/// Serializes `message`, and appends the tag and length of one more field of `size` bytes. Sending
/// those bytes next completes the message, so a large field need not be copied into it.
std::string serialize_up_to_field(const google::protobuf::MessageLite& message, int field,
                                  size_t size);

/// Parses a serialized CompileRequest, and reuses the memory of `bytes` for its module. Protobuf
/// alone would copy the module. Throws Fault::usage if the bytes are malformed.
v1::CompileRequest parse_compile_request(std::string bytes);

}  // namespace hlod::protocol
