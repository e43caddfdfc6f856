#include "compiler/read/hlo_text/literal_syntax.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/ir/module.h"
#include "compiler/read/element_bits.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::hlo {
namespace {

/// HLO text may put a plus sign before a number.
template <class T, class... Base>
std::optional<T> parse_signed(std::string_view text, Base... base) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return parse_number<T>(text, base...);
}

[[noreturn]] void refuse_value(std::string_view text, ElementType element) {
  refuse("{} is not a value of type {}", in_quotes(text), info(element).name);
}

uint64_t parse_pred(std::string_view text) {
  if (text == "true" || text == "1") return 1;
  if (text == "false" || text == "0") return 0;
  refuse_value(text, ElementType::pred);
}

uint64_t parse_integer(std::string_view text, ElementType element) {
  const uint64_t mask = low_bits(info(element).bits);
  if (is_unsigned(element)) {
    if (const auto value = parse_signed<uint64_t>(text); value && *value <= mask) return *value;
  } else {
    const auto most = static_cast<int64_t>(mask >> 1);
    const auto value = parse_signed<int64_t>(text);
    if (value && *value <= most && *value >= -most - 1) return *value & mask;
  }
  refuse_value(text, element);
}

uint64_t parse_float(Scanner& scanner, ElementType element) {
  const std::string_view text = scanner.numeral();
  const std::optional<double> parsed = parse_signed<double>(text);
  if (!parsed) refuse_value(text, element);
  const double value = *parsed;
  const uint64_t bits = encode_float(element, value);
  const bool fits = info(element).specials == Specials::all_finite
                        ? std::abs(value) <= decode_float(element, encode_float(element, INFINITY))
                        : !std::isfinite(value) || std::isfinite(decode_float(element, bits));
  if (!fits) refuse_value(text, element);
  if (!std::isnan(value) || !scanner.eat("(0x")) return bits;

  const uint64_t mantissa = low_bits(info(element).mantissa_bits);
  const std::string_view digits = scanner.alphanumerics();
  const uint64_t payload = parse_number<uint64_t>(digits, 16).value_or(0);
  if (payload == 0 || payload > mantissa) {
    refuse("{} is not the payload of a NaN of type {}", in_quotes(digits), info(element).name);
  }
  scanner.expect(')');
  return info(element).specials == Specials::ieee ? (bits & ~mantissa) | payload : bits;
}

std::string print_float(ElementType element, uint64_t bits) {
  const TypeInfo& type = info(element);
  const double value = decode_float(element, bits);
  if (!std::isnan(value)) {
    return element == ElementType::f64 ? fmt::format("{}", value)
                                       : fmt::format("{}", static_cast<float>(value));
  }
  std::string text = (bits & sign_mask(element)) != 0 ? "-nan" : "nan";
  const uint64_t payload = bits & low_bits(type.mantissa_bits);
  if (type.specials == Specials::ieee && payload != uint64_t{1} << (type.mantissa_bits - 1)) {
    text += fmt::format("(0x{:x})", payload);
  }
  return text;
}

void parse_dimension(Scanner& scanner, const Shape& shape, int d, std::string& bytes) {
  if (d == shape.rank()) return parse_element(scanner, shape.element, bytes);
  scanner.expect('{');
  if (scanner.eat("...")) {
    refuse(
        "the dump leaves out this constant's elements. Write the module as a proto, or as text "
        "with print_large_constants=True (for XLA's dumps, --xla_dump_large_constants=true)");
  }
  int64_t count = 0;
  scanner.items_until('}', [&] {
    parse_dimension(scanner, shape, d + 1, bytes);
    ++count;
  });
  // An array without elements may be just "{}", however many rows it has.
  if (count != shape.dims[d] && (count != 0 || shape.elements() != 0)) {
    refuse("the constant has {} items along dimension {}, but {} needs {}", count, d,
           to_string(shape), shape.dims[d]);
  }
}

void print_dimension(const Shape& shape, int d, const char*& bytes, std::string& text) {
  if (d == shape.rank()) {
    text += print_element(shape.element, bytes);
    bytes += byte_size(shape.element);
    return;
  }
  text += '{';
  for (int64_t i = 0; i < shape.dims[d]; ++i) {
    if (i > 0) text += ", ";
    print_dimension(shape, d + 1, bytes, text);
  }
  text += '}';
}

}  // namespace

void parse_element(Scanner& scanner, ElementType element, std::string& bytes) {
  if (is_complex(element)) {
    scanner.expect('(');
    parse_element(scanner, component_type(element), bytes);
    scanner.expect(',');
    parse_element(scanner, component_type(element), bytes);
    return scanner.expect(')');
  }
  const uint64_t bits = is_float(element)     ? parse_float(scanner, element)
                        : is_integer(element) ? parse_integer(scanner.numeral(), element)
                                              : parse_pred(scanner.numeral());
  bytes.append(reinterpret_cast<const char*>(&bits), byte_size(element));
}

std::string print_element(ElementType element, const char* bytes) {
  if (is_complex(element)) {
    const ElementType part = component_type(element);
    return fmt::format("({}, {})", print_element(part, bytes),
                       print_element(part, bytes + byte_size(part)));
  }
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, byte_size(element));
  if (is_float(element)) return print_float(element, bits);
  if (is_unsigned(element)) return std::to_string(bits);
  if (!is_signed(element)) return bits != 0 ? "true" : "false";
  const int unused = 64 - info(element).bits;
  return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
}

std::string parse_array(Scanner& scanner, const Shape& shape) {
  // The shape is only a claim, but each element takes at least a character of the text.
  std::string bytes;
  bytes.reserve(std::min<size_t>(shape.elements(), scanner.bytes_left()) *
                byte_size(shape.element));
  parse_dimension(scanner, shape, 0, bytes);
  return bytes;
}

std::string print_array(const Shape& shape, std::string_view bytes) {
  if (shape.elements() == 0) return "{}";
  std::string text;
  const char* next = bytes.data();
  print_dimension(shape, 0, next, text);
  return text;
}

}  // namespace hlod::hlo
