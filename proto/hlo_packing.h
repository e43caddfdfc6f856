// How an HloModuleProto encodes the elements of a constant.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace hlod {

/// The values are stored in .hlox files.
enum class Packing : uint64_t {
  raw = 0,         ///< The bytes as they are in memory.
  varint_s32 = 1,  ///< Each element is widened to 64 bits, and is then a varint.
  varint_u32 = 2,
  varint_64 = 3,
};

namespace detail {

template <class Element, class Visit>
void for_each_widened(std::string_view elements, const Visit& visit) {
  for (size_t at = 0; at + sizeof(Element) <= elements.size(); at += sizeof(Element)) {
    Element element = 0;
    std::memcpy(&element, elements.data() + at, sizeof element);
    visit(static_cast<uint64_t>(element));
  }
}

template <class Visit>
void for_each_varint(std::string_view elements, Packing packing, const Visit& visit) {
  if (packing == Packing::varint_s32) return for_each_widened<int32_t>(elements, visit);
  if (packing == Packing::varint_u32) return for_each_widened<uint32_t>(elements, visit);
  for_each_widened<uint64_t>(elements, visit);
}

}  // namespace detail

/// How many bytes append_packed() would add.
inline size_t packed_size(std::string_view elements, Packing packing) {
  if (packing == Packing::raw) return elements.size();
  size_t size = 0;
  detail::for_each_varint(elements, packing,
                          [&](uint64_t value) { size += (std::bit_width(value | 1) + 6) / 7; });
  return size;
}

inline void append_packed(std::string_view elements, Packing packing, std::string& message) {
  if (packing == Packing::raw) {
    message += elements;
    return;
  }
  detail::for_each_varint(elements, packing, [&](uint64_t value) {
    for (; value >= 0x80; value >>= 7) message.push_back(static_cast<char>(value | 0x80));
    message.push_back(static_cast<char>(value));
  });
}

}  // namespace hlod
