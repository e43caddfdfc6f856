// The attributes of a foreign call, to and from MLIR's. An integer is signed unless its type says
// `ui`, and a tensor is a flat array whatever its shape.

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstring>

#include "compiler/read/element_bits.h"
#include "compiler/read/foreign_calls.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

using ValueKind = ForeignAttribute::Kind;
using MlirKind = mlir::Attribute::Kind;

/// An executable holds the dictionaries as nested messages, whose depth its parser bounds.
constexpr int kMaxDictionaryDepth = 32;

/// The types that the FFI has. Where two names mean one type, the first is printed.
constexpr std::pair<std::string_view, ElementType> kFfiTypes[] = {
    {"i8", ElementType::s8},    {"i16", ElementType::s16},  {"i32", ElementType::s32},
    {"i64", ElementType::s64},  {"ui8", ElementType::u8},   {"ui16", ElementType::u16},
    {"ui32", ElementType::u32}, {"ui64", ElementType::u64}, {"f32", ElementType::f32},
    {"f64", ElementType::f64},  {"si8", ElementType::s8},   {"si16", ElementType::s16},
    {"si32", ElementType::s32}, {"si64", ElementType::s64}, {"index", ElementType::s64},
};

class FfiAttributeReader {
 public:
  explicit FfiAttributeReader(int64_t& bytes_left) : bytes_left_(bytes_left) {}

  std::vector<ForeignAttribute> entries(mlir::NamedAttributes given, int depth) {
    if (depth == kMaxDictionaryDepth) {
      refuse("its attributes nest deeper than the limit of {}", kMaxDictionaryDepth);
    }
    std::vector<ForeignAttribute> all;
    for (const auto& [name, value] : given) {
      spend_attribute_bytes(sizeof(ForeignAttribute) + name.size(), bytes_left_);
      read(*value, all.emplace_back(ForeignAttribute{std::string(name)}), depth);
    }
    std::ranges::sort(all, {}, &ForeignAttribute::name);
    const auto twin = std::ranges::adjacent_find(all, {}, &ForeignAttribute::name);
    if (twin != all.end()) refuse("it has the attribute {} twice", in_quotes(twin->name));
    return all;
  }

 private:
  void read(const mlir::Attribute& from, ForeignAttribute& to, int depth) {
    switch (from.kind) {
      case MlirKind::boolean: to.type = ElementType::pred; return append(from.integer, to);
      case MlirKind::integer: set_type(from, "i64", to); return append(from.integer, to);
      case MlirKind::real:
        set_type(from, "f64", to);
        return append(encode_float(to.type, from.real), to);
      case MlirKind::string:
        to.kind = ValueKind::string;
        spend_attribute_bytes(from.text.size(), bytes_left_);
        to.value = from.text;
        return;
      case MlirKind::integers:
        to.kind = ValueKind::array;
        set_type(from, "i64", to);
        spend_attribute_bytes(from.integers.size() * byte_size(to.type), bytes_left_);
        for (const int64_t value : from.integers) append(value, to);
        return;
      case MlirKind::dense: return read_tensor(from, to);
      case MlirKind::dictionary:
        if (!from.text.empty()) break;
        to.kind = ValueKind::dictionary;
        to.entries = entries(from.entries, depth + 1);
        return;
      default: break;
    }
    refuse(
        "its attribute {} should be a number, a string, a dense array or a dictionary, since "
        "XLA's FFI has no other kind",
        in_quotes(to.name));
  }

  void read_tensor(const mlir::Attribute& from, ForeignAttribute& to) {
    to.kind = ValueKind::array;
    set_type(from, "", to);
    const IntSpan dims = from.type->dims;
    // The readers have checked that the count fits, unless it is 0.
    const int64_t count = std::ranges::count(dims, 0) > 0 ? 0 : product(dims);
    const size_t bytes = std::min(count, kMaxForeignAttributeBytes + 1) * byte_size(to.type);
    spend_attribute_bytes(bytes, bytes_left_);
    to.value.reserve(bytes);
    while (to.value.size() < bytes) to.value += from.text;  // It holds one element, or all.
  }

  static void set_type(const mlir::Attribute& from, std::string_view if_absent,
                       ForeignAttribute& to) {
    const std::string_view name = from.type ? from.type->name : if_absent;
    for (const auto& [known, type] : kFfiTypes) {
      if (name == known) return void(to.type = type);
    }
    refuse("its attribute {} is of {}, which XLA's FFI lacks", in_quotes(to.name), printable(name));
  }

  static void append(uint64_t bits, ForeignAttribute& to) {
    to.value.append(reinterpret_cast<const char*>(&bits), byte_size(to.type));
  }

  int64_t& bytes_left_;
};

std::string mlir_string(std::string_view bytes) {
  std::string text = "\"";
  for (const unsigned char c : bytes) {
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
      text += static_cast<char>(c);
    } else {
      text += fmt::format("\\{:02X}", unsigned{c});
    }
  }
  return text + '"';
}

std::string mlir_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return c < 0x80 && (std::isalnum(c) || c == '_'); };
  const bool is_bare = !name.empty() && name[0] > '9' && std::ranges::all_of(name, is_plain);
  return is_bare ? name : mlir_string(name);
}

std::string mlir_number(ElementType type, const char* bytes) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, byte_size(type));
  const int unused = 64 - info(type).bits;
  if (is_unsigned(type)) return std::to_string(bits);
  if (is_signed(type)) return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
  const bool is_normal = type == ElementType::f32
                             ? std::isnormal(std::bit_cast<float>(static_cast<uint32_t>(bits)))
                             : std::isnormal(std::bit_cast<double>(bits));
  if (!is_normal && bits != 0) return fmt::format("0x{:X}", bits);
  // MLIR reads every decimal as a double first, and wants a point in it.
  std::string text = fmt::format("{}", decode_float(type, bits));
  if (text.find('.') == text.npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

std::string mlir_elements(const ForeignAttribute& array) {
  constexpr size_t kLongestList = 100;
  const size_t size = byte_size(array.type);
  std::string text;
  if (array.value.size() > kLongestList * size) {
    for (const unsigned char c : array.value) {
      for (const int digit : {c >> 4, c & 15}) text += "0123456789ABCDEF"[digit];
    }
    return "\"0x" + text + '"';
  }
  for (size_t at = 0; at < array.value.size(); at += size) {
    text += (at == 0 ? "[" : ", ") + mlir_number(array.type, &array.value[at]);
  }
  return text.empty() ? text : text + ']';
}

std::string mlir_value(const ForeignAttribute& attribute) {
  if (attribute.kind == ValueKind::string) return mlir_string(attribute.value);
  if (attribute.kind == ValueKind::dictionary) return print_foreign_attributes(attribute.entries);
  if (attribute.type == ElementType::pred) return attribute.value[0] != 0 ? "true" : "false";
  const std::string_view type = std::ranges::find(kFfiTypes, attribute.type, [](const auto& row) {
                                  return row.second;
                                })->first;
  if (attribute.kind == ValueKind::scalar) {
    return fmt::format("{} : {}", mlir_number(attribute.type, attribute.value.data()), type);
  }
  return fmt::format("dense<{}> : tensor<{}x{}>", mlir_elements(attribute),
                     attribute.value.size() / byte_size(attribute.type), type);
}

}  // namespace

void spend_attribute_bytes(int64_t bytes, int64_t& bytes_left) {
  if (bytes > bytes_left) {
    refuse("the attributes of the module's custom calls pass the limit of {} MiB",
           kMaxForeignAttributeBytes >> 20);
  }
  bytes_left -= bytes;
}

std::vector<ForeignAttribute> read_foreign_attributes(const mlir::Attribute& dictionary,
                                                      int64_t& bytes_left) {
  if (dictionary.kind != MlirKind::dictionary || !dictionary.text.empty()) {
    refuse("the backend_config of a call of XLA's typed FFI should be a dictionary");
  }
  return FfiAttributeReader(bytes_left).entries(dictionary.entries, 0);
}

std::string print_foreign_attributes(std::span<const ForeignAttribute> attributes) {
  std::string text = "{";
  for (const ForeignAttribute& attribute : attributes) {
    if (text.size() > 1) text += ", ";
    text += mlir_name(attribute.name) + " = " + mlir_value(attribute);
  }
  return text + '}';
}

}  // namespace hlod::hlo
