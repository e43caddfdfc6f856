#include "daemon/transport/grpc_service.h"

#include <malloc.h>

#include "proto/protocol.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

using grpc::ByteBuffer;

grpc::StatusCode code_of(v1::Failure::Kind kind) {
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

int index_of_method(const std::string& name) {
  return v1::CompileRequest::descriptor()->file()->service(0)->FindMethodByName(name)->index();
}

/// Joins the slices in which a message arrived, and frees each one as soon as it is copied.
std::string flatten(ByteBuffer& message) {
  // The slices are small, so malloc keeps their memory until it is told to give it back.
  constexpr size_t kBytesBetweenTrims = 8 << 20;
  std::vector<grpc::Slice> slices;
  if (!message.Dump(&slices).ok()) fail(Fault::usage, "the call has no request");
  std::string bytes;
  bytes.reserve(message.Length());
  message.Clear();

  size_t trimmed = 0;
  for (grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    slice = {};
    if (bytes.size() - trimmed < kBytesBetweenTrims) continue;
    ::malloc_trim(0);
    trimmed = bytes.size();
  }
  if (trimmed > 0) ::malloc_trim(0);
  return bytes;
}

/// Returns a slice that points at the executable, and keeps its artifact alive until it is sent.
grpc::Slice slice_of(const cache::SharedArtifact& artifact) {
  const auto release = [](void* owner) { delete static_cast<cache::SharedArtifact*>(owner); };
  return {const_cast<char*>(artifact->hlox.data()), artifact->hlox.size(), release,
          new cache::SharedArtifact(artifact)};
}

/// Serializes a CompileResponse, or with `as_event` a CompileEvent that holds it.
ByteBuffer serialize(const Answer& answer, bool as_event) {
  const grpc::Slice executable = answer.artifact ? slice_of(answer.artifact) : grpc::Slice();
  std::string head = protocol::serialize_up_to_field(
      describe(answer), v1::CompileResponse::kExecutableFieldNumber, executable.size());
  if (as_event) {
    head.insert(
        0, protocol::serialize_up_to_field(v1::CompileEvent(), v1::CompileEvent::kResultFieldNumber,
                                           head.size() + executable.size()));
  }
  const std::array slices = {grpc::Slice(head), executable};
  return {slices.data(), answer.artifact ? slices.size() : 1};
}

ByteBuffer serialize(const v1::Job& progress) {
  v1::CompileEvent event;
  *event.mutable_progress() = progress;
  const grpc::Slice slice(event.SerializeAsString());
  return {&slice, 1};
}

}  // namespace

grpc::Status status_of(const v1::Failure& failure) {
  // The message travels in a header, escaped, and clients drop headers past 8 KiB.
  constexpr size_t kLongestMessage = 2000;
  return {code_of(failure.kind()), as_utf8(failure.message().substr(0, kLongestMessage))};
}

GrpcService::GrpcService() {
  const auto handler = [this](bool with_progress) {
    return [this, with_progress](grpc::ServerContext* context, auto* stream) {
      ByteBuffer message;
      stream->Read(&message);
      const SendProgress send = [stream](const v1::Job& job) { stream->Write(serialize(job)); };
      return call(context, [&] {
        const Answer answer = compile(context, protocol::parse_compile_request(flatten(message)),
                                      with_progress ? send : SendProgress());
        stream->Write(serialize(answer, with_progress));
      });
    };
  };
  // This is what the generated WithStreamedUnaryMethod and WithSplitStreamingMethod classes do,
  // but for raw bytes in place of messages.
  using grpc::internal::SplitServerStreamingHandler;
  using grpc::internal::StreamedUnaryHandler;
  MarkMethodStreamed(index_of_method("Compile"),
                     new StreamedUnaryHandler<ByteBuffer, ByteBuffer>(handler(false)));
  MarkMethodStreamed(index_of_method("CompileWithProgress"),
                     new SplitServerStreamingHandler<ByteBuffer, ByteBuffer>(handler(true)));
}

}  // namespace hlod::daemon
