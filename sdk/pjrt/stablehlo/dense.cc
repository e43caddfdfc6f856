#include <bit>
#include <charconv>

#include "sdk/pjrt/constants.h"
#include "sdk/pjrt/scanner.h"
#include "sdk/pjrt/stablehlo/attributes.h"
#include "sdk/pjrt/stablehlo/syntax.h"

namespace hlod::pjrt::stablehlo {
namespace {

template <class T>
T read_all(std::string_view word, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base...);
  if (error != std::errc() || end != word.end()) Scanner(word).give_up();
  return value;
}

/// MLIR prints a float in decimal only if that reads back exactly, and otherwise prints its bits.
uint64_t bits_of(std::string_view word, ElementType type) {
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (word.starts_with("0x")) return read_all<uint64_t>(word.substr(2), 16);
  if (is_signed(type)) return read_all<int64_t>(word);
  if (is_unsigned(type)) return read_all<uint64_t>(word);
  if (type == ElementType::f32) return std::bit_cast<uint32_t>(read_all<float>(word));
  const auto value = read_all<double>(word);
  return type == ElementType::f64 ? std::bit_cast<uint64_t>(value)
                                  : encode_small_float(type, value);
}

void read_elements(Scanner& text, ElementType type, std::string& bytes) {
  if (text.at("[")) return text.list("[", "]", [&] { read_elements(text, type, bytes); });
  const uint64_t bits = bits_of(text.until(",]>"), type);
  bytes.append(reinterpret_cast<const char*>(&bits), byte_size(type));
}

}  // namespace

hlo::Literal read_dense(std::string_view dense) {
  hlo::Literal literal;
  hlo::Shape& shape = *literal.mutable_shape() = read_type(dense.substr(dense.rfind(' ') + 1));
  const auto type = static_cast<ElementType>(shape.element_type());

  Scanner text(dense);
  text.expect("dense<");
  std::string bytes;
  if (text.at("\"0x")) {
    // Whether MLIR packs narrower elements depends on its release.
    if (info(type).bits < 8 || type == ElementType::pred) text.give_up();
    bytes = from_hex(text.name().substr(2));
  } else if (!text.at(">")) {
    read_elements(text, type, bytes);
  }
  text.expect(">");

  const int64_t elements = product(Ints(shape.dims().begin(), shape.dims().end()));
  if (std::ssize(bytes) != elements * byte_size(type)) {
    if (std::ssize(bytes) != byte_size(type)) text.give_up();
    shape.clear_dims();
  }
  set_elements(literal, type, std::move(bytes));
  return literal;
}

}  // namespace hlod::pjrt::stablehlo
