#include "proto/protocol.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <new>

#include "support/text.h"

namespace hlod::protocol {

static_assert(static_cast<int>(Fault::refused) == v1::Failure::REFUSED &&
              static_cast<int>(Fault::usage) == v1::Failure::USAGE &&
              static_cast<int>(Fault::environment) == v1::Failure::ENVIRONMENT &&
              static_cast<int>(Fault::cancelled) == v1::Failure::CANCELLED &&
              static_cast<int>(Fault::internal) == v1::Failure::INTERNAL);

void check_module_size(size_t bytes) {
  if (bytes > kLargestModule) {
    refuse("the module has {} bytes, and the limit is {} MiB: pass large constants as parameters",
           bytes, kLargestModule >> 20);
  }
}

v1::Failure failure_from(const std::exception& error) {
  v1::Failure failure;
  failure.set_message(as_utf8(error.what()));
  if (const auto* busy = dynamic_cast<const Busy*>(&error)) {
    failure.set_kind(v1::Failure::BUSY);
    failure.set_retry_after_seconds(busy->retry_after_seconds);
  } else if (dynamic_cast<const Forbidden*>(&error)) {
    failure.set_kind(v1::Failure::FORBIDDEN);
  } else if (dynamic_cast<const Unavailable*>(&error)) {
    failure.set_kind(v1::Failure::UNAVAILABLE);
  } else if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    failure.set_kind(static_cast<v1::Failure::Kind>(ours->fault()));
  } else if (dynamic_cast<const std::bad_alloc*>(&error)) {
    failure.set_kind(v1::Failure::ENVIRONMENT);
    failure.set_message("hlod ran out of memory");
  } else {
    failure.set_kind(v1::Failure::INTERNAL);
  }
  return failure;
}

void raise(const v1::Failure& failure) {
  if (failure.kind() == v1::Failure::UNAVAILABLE) throw Unavailable(failure.message());
  if (failure.kind() == v1::Failure::FORBIDDEN) throw Forbidden(failure.message());
  if (failure.kind() == v1::Failure::BUSY) {
    throw Busy(failure.message(), failure.retry_after_seconds());
  }
  const bool known =
      failure.kind() >= v1::Failure::REFUSED && failure.kind() <= v1::Failure::INTERNAL;
  throw Error(known ? static_cast<Fault>(failure.kind()) : Fault::environment, failure.message());
}

void raise_serialized(const std::string& failure) {
  v1::Failure parsed;
  parsed.ParseFromString(failure);
  raise(parsed);
}

std::string serialize_up_to_field(const google::protobuf::MessageLite& message, int field,
                                  size_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> opening{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, opening.data());
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  return message.SerializeAsString().append(opening.data(), end);
}

v1::CompileRequest parse_compile_request(std::string bytes) {
  using google::protobuf::internal::WireFormatLite;
  constexpr uint32_t kModuleTag = WireFormatLite::MakeTag(
      v1::CompileRequest::kModuleFieldNumber, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  v1::CompileRequest request;
  const auto require = [&](bool is_well_formed) {
    if (!is_well_formed)
      fail(Fault::usage, "the body is not a serialized {}", request.GetTypeName());
  };

  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::string other_fields;
  int start = 0, size = 0;
  for (int field = 0; field < std::ssize(bytes); field = stream.CurrentPosition()) {
    if (const uint32_t tag = stream.ReadTag(); tag == kModuleTag) {
      require(stream.ReadVarintSizeAsInt(&size) && stream.Skip(size));
      start = stream.CurrentPosition() - size;
    } else {
      require(WireFormatLite::SkipField(&stream, tag));
      other_fields.append(bytes, field, stream.CurrentPosition() - field);
    }
  }
  require(request.ParseFromString(other_fields));
  bytes.resize(start + size);
  request.set_module(std::move(bytes.erase(0, start)));
  return request;
}

}  // namespace hlod::protocol
