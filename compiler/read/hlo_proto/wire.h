// Reads and writes protobuf's wire format in place. A generated message class allocates for each
// string, list and member, which takes several times as long as the rest of the work on an
// instruction.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <string>
#include <string_view>

#include "runtime/abi/array_type.h"

namespace hlod::hlo::wire {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Fields are matched by their whole tag. So a field with an unexpected wire type counts as unknown,
// as it does in protobuf's own parser.
constexpr uint32_t number_tag(int field) {
  return WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_VARINT);
}
constexpr uint32_t bytes_tag(int field) {
  return WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
}

struct Field {
  uint32_t tag = 0;
  int64_t number = 0;
  std::string_view bytes;
  std::string_view whole;  ///< The field's whole encoding, including its tag.
};

inline CodedInputStream stream_of(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

/// Calls `visit` with each field in order. Returns false if the message is malformed.
template <class Visit>
[[nodiscard]] bool for_each_field(std::string_view message, const Visit& visit) {
  CodedInputStream stream = stream_of(message);
  for (size_t start = 0; start < message.size(); start = stream.CurrentPosition()) {
    Field field{.tag = stream.ReadTag()};
    const int number = WireFormatLite::GetTagFieldNumber(field.tag);
    if (number == 0) return false;
    if (uint64_t value = 0; field.tag == number_tag(number)) {
      if (!stream.ReadVarint64(&value)) return false;
      field.number = static_cast<int64_t>(value);
    } else if (int size = 0; field.tag == bytes_tag(number)) {
      if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return false;
      field.bytes = message.substr(stream.CurrentPosition() - size, size);
    } else if (!WireFormatLite::SkipField(&stream, field.tag)) {
      return false;
    }
    field.whole = message.substr(start, stream.CurrentPosition() - start);
    visit(field);
  }
  return true;
}

/// Appends the values in one occurrence of a repeated integer field, packed or not.
[[nodiscard]] inline bool append_numbers(const Field& field, Ints& numbers) {
  if (WireFormatLite::GetTagWireType(field.tag) == WireFormatLite::WIRETYPE_VARINT) {
    numbers.push_back(field.number);
    return true;
  }
  CodedInputStream stream = stream_of(field.bytes);
  for (uint64_t value = 0; stream.CurrentPosition() < std::ssize(field.bytes);) {
    if (!stream.ReadVarint64(&value)) return false;
    numbers.push_back(static_cast<int64_t>(value));
  }
  return true;
}

inline void append_varint(uint64_t value, std::string& message) {
  std::array<uint8_t, 10> bytes{};
  const uint8_t* end =
      google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data());
  message.append(reinterpret_cast<const char*>(bytes.data()), end - bytes.data());
}

inline void append_field(int field, int64_t number, std::string& message) {
  append_varint(number_tag(field), message);
  append_varint(number, message);
}

inline void append_field(int field, std::string_view bytes, std::string& message) {
  append_varint(bytes_tag(field), message);
  append_varint(bytes.size(), message);
  message += bytes;
}

}  // namespace hlod::hlo::wire
