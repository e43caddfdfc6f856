// Parses numbers and the elements of constant tensors. A decimal float is rounded as MLIR rounds
// it: first to a double, and then to its own type, to nearest even.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "compiler/ir/module.h"
#include "compiler/read/element_bits.h"
#include "compiler/read/mlir/text/parser.h"
#include "support/numbers.h"

namespace hlod::mlir::text {
namespace {

using hlo::low_bits;

/// How the numbers of a scalar type are stored.
struct NumberFormat {
  enum class Kind : uint8_t { signless, signed_int, unsigned_int, floating };

  std::string_view name;
  Kind kind = Kind::signless;
  int bits = 64;
  ElementType float_type = ElementType::f64;
  bool is_complex = false;

  size_t bytes() const { return (bits + 7) / 8; }
};

/// Returns nothing for the types whose values hlod cannot hold, such as i128 or f80.
std::optional<NumberFormat> number_format(std::string_view name) {
  using enum NumberFormat::Kind;
  NumberFormat format;
  format.is_complex = !complex_part(name).empty();
  if (format.is_complex) name = complex_part(name);
  format.name = name;
  if (name == "index" && !format.is_complex) return format;
  if (name.starts_with('i') || name.starts_with("si") || name.starts_with("ui")) {
    format.kind = name[0] == 'i' ? signless : name[0] == 's' ? signed_int : unsigned_int;
    format.bits = parse_number<int>(name.substr(name.find('i') + 1)).value_or(0);
    return format.bits >= 1 && format.bits <= 64 ? std::optional(format) : std::nullopt;
  }
  // HLO names each floating-point type as MLIR does, but in lower case.
  std::string lower(name);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::optional<ElementType> type = type_named(lower);
  if (!type || !is_float(*type)) return std::nullopt;
  format.kind = floating;
  format.bits = info(*type).bits;
  format.float_type = *type;
  return format;
}

std::optional<uint64_t> encode_integer(const Numeral& numeral, const NumberFormat& format) {
  const auto magnitude = parse_number<uint64_t>(numeral.digits, numeral.is_hex ? 16 : 10);
  if (!magnitude) return std::nullopt;
  // A signless integer, such as i8, may be written as a signed or as an unsigned one.
  const uint64_t mask = low_bits(format.bits);
  const uint64_t most_positive = format.kind == NumberFormat::Kind::signed_int ? mask / 2 : mask;
  const uint64_t most_negative = format.kind == NumberFormat::Kind::unsigned_int ? 0 : mask / 2 + 1;
  if (*magnitude > (numeral.is_negative ? most_negative : most_positive)) return std::nullopt;
  return (numeral.is_negative ? -*magnitude : *magnitude) & mask;
}

std::optional<uint64_t> encode_real(const Numeral& numeral, const NumberFormat& format) {
  // Hexadecimal gives the bits themselves, and is how NaN and infinity are written.
  if (numeral.is_hex) return numeral.is_negative ? std::nullopt : encode_integer(numeral, format);
  const auto magnitude = parse_number<double>(numeral.digits);
  if (!magnitude) return std::nullopt;
  return hlo::encode_float(format.float_type, numeral.is_negative ? -*magnitude : *magnitude);
}

uint64_t encode(const Numeral& numeral, const NumberFormat& format) {
  const auto bits = format.kind == NumberFormat::Kind::floating ? encode_real(numeral, format)
                                                                : encode_integer(numeral, format);
  if (bits) return *bits;
  refuse_at(numeral.place, "{} is not a value of type {}", hlo::in_quotes(numeral.text),
            format.name);
}

uint64_t read_bits(Scanner& scanner, const NumberFormat& format) {
  if (format.bits == 1 && scanner.eat("true")) return 1;
  if (format.bits == 1 && scanner.eat("false")) return 0;
  return encode(scanner.numeral(), format);
}

/// Extends an integer's bits to 64. An i1 is a boolean, and so has no sign.
int64_t widen(uint64_t bits, const NumberFormat& format) {
  const bool has_sign = format.kind != NumberFormat::Kind::unsigned_int && format.bits > 1;
  const int unused = has_sign ? 64 - format.bits : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

/// Reads the nested lists of a `dense<...>`, and writes their elements in order.
struct ElementReader {
  Scanner scanner;
  const Type& type;
  NumberFormat format;
  char* next;

  void read_number() {
    const uint64_t bits = read_bits(scanner, format);
    std::memcpy(next, &bits, format.bytes());
    next += format.bytes();
  }

  void read_element() {
    if (!format.is_complex) return read_number();
    scanner.expect('(');
    read_number();
    scanner.expect(',');
    read_number();
    scanner.expect(')');
  }

  void read_dimension(size_t d) {
    if (d == type.dims.size()) return read_element();
    const Place place = scanner.place();
    const auto refuse_length = [&](std::string_view comparison) {
      refuse_at(place, "this list has {} than the {} items that dimension {} of {} needs",
                comparison, type.dims[d], d, describe(type));
    };
    int64_t count = 0;
    scanner.list('[', ']', [&] {
      if (++count > type.dims[d]) refuse_length("more");
      read_dimension(d + 1);
    });
    if (count < type.dims[d]) refuse_length("fewer");
  }
};

/// Decodes "0x" and pairs of hexadecimal digits.
std::string_view decode_hex(Context& context, std::string_view hex, Place place) {
  static constexpr auto kDigits = [] {
    std::array<uint8_t, 256> digits{};
    digits.fill(0xff);
    for (uint8_t i = 0; i < 16; ++i) {
      digits[static_cast<size_t>("0123456789abcdef"[i])] = i;
      digits[static_cast<size_t>("0123456789ABCDEF"[i])] = i;
    }
    return digits;
  }();
  bool is_valid = hex.starts_with("0x") && hex.size() % 2 == 0;
  const std::span<char> bytes = context.allocate<char>(is_valid ? hex.size() / 2 - 1 : 0);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const uint8_t high = kDigits[static_cast<uint8_t>(hex[2 * i + 2])];
    const uint8_t low = kDigits[static_cast<uint8_t>(hex[2 * i + 3])];
    is_valid &= (high | low) < 16;
    bytes[i] = static_cast<char>(high << 4 | low);
  }
  if (!is_valid) refuse_at(place, "expected a string of 0x and pairs of hexadecimal digits");
  return {bytes.data(), bytes.size()};
}

/// Returns how many elements a constant of this type has.
size_t element_count(const Type& type, Place place) {
  int64_t count = 1;
  for (const int64_t size : type.dims) {
    if (size == kDynamic) refuse_at(place, "a constant cannot have a dynamic dimension");
    if (__builtin_mul_overflow(count, size, &count)) {
      refuse_at(place, "{} is too large", describe(type));
    }
  }
  return count;
}

bool holds_all_elements(std::string_view bytes, const Type& type, Place place) {
  const size_t size = element_size(type.name);
  return bytes.size() % size == 0 && bytes.size() / size == element_count(type, place);
}

[[noreturn]] void refuse_size(std::string_view bytes, const Type& type, Place place) {
  refuse_at(place, "this constant has {} bytes, but {} needs {} elements of {} bytes", bytes.size(),
            describe(type), element_count(type, place), element_size(type.name));
}

/// Reads a string of bytes that holds all the elements of `type`, or a single one for them all.
std::string_view parse_hex_elements(Context& context, Scanner& scanner, const Type& type) {
  const Place place = scanner.place();
  const std::string_view bytes = decode_hex(context, scanner.raw_string(), place);
  if (holds_all_elements(bytes, type, place)) return bytes;
  // Older versions of MLIR pack eight i1 elements into a byte. A lone 1 is `true` for them all.
  const size_t count = element_count(type, place);
  if (type.name == "i1" && bytes.size() == (count + 7) / 8 && bytes != "\x01") {
    const std::span<char> unpacked = context.allocate<char>(count);
    for (size_t i = 0; i < count; ++i) unpacked[i] = static_cast<char>(bytes[i / 8] >> i % 8 & 1);
    return {unpacked.data(), count};
  }
  if (std::ssize(bytes) != element_size(type.name)) refuse_size(bytes, type, place);
  return bytes;
}

/// Reads what stands between the angle brackets of `dense<...>`, which is `length` bytes of text.
std::string_view parse_elements(Context& context, ElementReader& reader, size_t length) {
  Scanner& scanner = reader.scanner;
  if (scanner.peek() == '"') return parse_hex_elements(context, scanner, reader.type);
  const size_t count = element_count(reader.type, scanner.place());
  if (scanner.peek() == '>' && count == 0) return {};
  const bool is_splat = scanner.peek() != '[';
  // The type is only a claim, but each element that is read takes at least a byte of the text.
  const size_t stored = is_splat ? 1 : std::min(count, length);
  const std::span<char> bytes = context.allocate<char>(stored * element_size(reader.type.name));
  reader.next = bytes.data();
  reader.read_dimension(is_splat ? reader.type.dims.size() : 0);
  return {bytes.data(), bytes.size()};
}

/// Reads the `: type` of a constant, and makes an attribute that has no elements yet. It is opaque
/// if hlod cannot hold the elements.
Attribute* parse_constant_type(Parser& parser) {
  parser.scanner.expect(':');
  const Type* type = parse_type(parser);
  if (type->kind == Type::Kind::tensor && number_format(type->name)) {
    return parser.context.make(Attribute{.kind = Attribute::Kind::dense, .type = type});
  }
  const std::string_view text = parser.context.copy_text("a constant of type " + describe(*type));
  return parser.context.make(Attribute{.type = type, .text = text});
}

/// Reads `{name: value, ...}`, and calls `parse_value` with each name.
void parse_resource_map(Parser& parser, const auto& parse_value) {
  parser.scanner.list('{', '}', [&] {
    const std::string_view name = parse_name(parser);
    parser.scanner.expect(':');
    parse_value(name);
  });
}

void parse_blob(Parser& parser, std::string_view name) {
  constexpr size_t kAlignmentBytes = 4;  // A blob starts with the alignment that it asks for.
  const Place place = parser.scanner.place();
  const std::string_view bytes = decode_hex(parser.context, parser.scanner.raw_string(), place);
  if (bytes.size() < kAlignmentBytes) refuse_at(place, "this resource lacks its alignment");
  parser.resources[name] = bytes.substr(kAlignmentBytes);
}

}  // namespace

const Attribute* parse_number_attribute(Parser& parser) {
  const Numeral numeral = parser.scanner.numeral();
  const Type* type = parser.scanner.eat(':') ? parse_type(parser) : nullptr;
  const std::string_view name = type ? type->name : numeral.is_integer ? "i64" : "f64";
  const std::optional<NumberFormat> format = number_format(name);
  if (!format || format->is_complex || (type && type->kind != Type::Kind::scalar)) {
    return make_opaque(parser, parser.context.copy_text("a number of type " + describe(*type)));
  }
  const uint64_t bits = encode(numeral, *format);
  Attribute attribute{.kind = Attribute::Kind::integer, .type = type};
  if (format->kind == NumberFormat::Kind::floating) {
    attribute.kind = Attribute::Kind::real;
    attribute.real = hlo::decode_float(format->float_type, bits);
  } else if (name == "i1") {
    return make_boolean(parser, bits != 0);
  } else {
    attribute.integer = widen(bits, *format);
  }
  return parser.context.make(attribute);
}

const Attribute* parse_dense_array(Parser& parser) {
  Scanner& scanner = parser.scanner;
  scanner.expect('<');
  Scanner start = scanner;
  const Type* element = parse_type(parser);
  const std::optional<NumberFormat> format = number_format(element->name);
  if (element->kind != Type::Kind::scalar || !format || format->is_complex) {
    start.expected("an integer or floating-point type");
  }
  std::vector<int64_t> values;
  if (!scanner.eat('>')) {
    scanner.list(':', '>', [&] { values.push_back(widen(read_bits(scanner, *format), *format)); });
  }
  if (format->kind != NumberFormat::Kind::floating) {
    return parser.context.make(Attribute{.kind = Attribute::Kind::integers,
                                         .type = element,
                                         .integers = parser.context.copy(values)});
  }

  // Only a dense attribute can hold a list of floats exactly.
  const std::span<char> bytes = parser.context.allocate<char>(values.size() * format->bytes());
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&bytes[i * format->bytes()], &values[i], format->bytes());
  }
  const std::array<int64_t, 1> dims = {std::ssize(values)};
  return parser.context.make(Attribute{.kind = Attribute::Kind::dense,
                                       .type = make_tensor_type(parser, element->name, dims),
                                       .text = {bytes.data(), bytes.size()}});
}

const Attribute* parse_dense(Parser& parser) {
  // The type comes after the elements, so they are first skipped, and then read by a copy of the
  // scanner straight into their place.
  Scanner elements = parser.scanner;
  elements.expect('<');
  const size_t length = parser.scanner.skip_brackets();
  Attribute* dense = parse_constant_type(parser);
  if (dense->kind == Attribute::Kind::opaque) return dense;
  ElementReader reader{elements, *dense->type, *number_format(dense->type->name), nullptr};
  dense->text = parse_elements(parser.context, reader, length);
  reader.scanner.expect('>');
  return dense;
}

const Attribute* parse_dense_resource(Parser& parser) {
  parser.scanner.expect('<');
  const Place place = parser.scanner.place();
  const std::string_view name = parse_name(parser);
  parser.scanner.expect('>');
  Attribute* dense = parse_constant_type(parser);
  if (dense->kind == Attribute::Kind::dense) parser.resource_uses.push_back({dense, name, place});
  return dense;
}

void parse_resources(Parser& parser) {
  Scanner& scanner = parser.scanner;
  while (!scanner.eat("#-}")) {
    const std::string_view section = scanner.keyword("'dialect_resources' or '#-}'");
    scanner.expect(':');
    parse_resource_map(parser, [&](std::string_view owner) {
      parse_resource_map(parser, [&](std::string_view name) {
        if (section == "dialect_resources" && owner == "builtin") return parse_blob(parser, name);
        parse_name(parser);
      });
    });
    scanner.eat(',');
  }
}

void resolve_resources(Parser& parser) {
  for (const auto& [attribute, name, place] : parser.resource_uses) {
    const std::optional<std::string_view> bytes = parser.resources[name];
    if (!bytes) {
      refuse_at(place,
                "the text leaves out the elements of the constant {}. Print the module without "
                "eliding large constants (large_elements_limit=None), or save it as bytecode",
                hlo::in_quotes(name));
    }
    if (!holds_all_elements(*bytes, *attribute->type, place)) {
      refuse_size(*bytes, *attribute->type, place);
    }
    attribute->text = *bytes;
  }
}

}  // namespace hlod::mlir::text
