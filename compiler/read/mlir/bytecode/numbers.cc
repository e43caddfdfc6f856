#include "compiler/read/mlir/bytecode/numbers.h"

#include <algorithm>
#include <array>

#include "runtime/abi/element_type.h"
#include "support/numbers.h"
#include "support/text.h"

namespace hlod::mlir::bytecode {
namespace {

/// The width of an integer type, or 0 for any other type.
int integer_width(std::string_view name) {
  if (name == "index") return 64;
  if (name.starts_with('s') || name.starts_with('u')) name.remove_prefix(1);
  return name.starts_with('i') ? parse_number<uint16_t>(name.substr(1)).value_or(0) : 0;
}

/// A value of up to 8 bits is a byte, and one of up to 64 a signed varint.
uint64_t read_bits(int width, Cursor& in) { return width <= 8 ? in.byte() : in.signed_varint(); }

Attribute read_integer(const Type& type, int width, Cursor& in) {
  const uint64_t high = read_bits(width, in) << (64 - width);
  const bool is_unsigned = width == 1 || type.name.starts_with('u');
  return {.kind = width == 1 ? Attribute::Kind::boolean : Attribute::Kind::integer,
          .type = &type,
          .integer = is_unsigned ? static_cast<int64_t>(high >> (64 - width))
                                 : static_cast<int64_t>(high) >> (64 - width)};
}

Attribute read_float(const Type& type, ElementType format, Cursor& in) {
  const uint64_t bits = read_bits(info(format).bits, in);
  const double value = format == ElementType::f64   ? std::bit_cast<double>(bits)
                       : format == ElementType::f32 ? std::bit_cast<float>(uint32_t(bits))
                                                    : decode_small_float(format, uint16_t(bits));
  return {.kind = Attribute::Kind::real, .type = &type, .real = value};
}

uint64_t element_count(const Type& tensor, const Cursor& in) {
  if (tensor.kind != Type::Kind::tensor) in.damaged("a dense constant is not a tensor");
  if (std::ranges::count(tensor.dims, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : tensor.dims) {
    if (size == kDynamic || __builtin_mul_overflow(count, size, &count)) {
      in.damaged("a dense constant's size is dynamic or too large");
    }
  }
  return count;
}

/// `data` must hold either every element, or one that they all equal.
Attribute checked_dense(const Type& tensor, std::string_view data, const Cursor& in) {
  const uint64_t count = element_count(tensor, in);
  const size_t size = element_size(tensor.name);
  if (size == 0) return {.type = &tensor, .text = tensor.name};
  if (data.size() != size && (data.size() % size != 0 || data.size() / size != count)) {
    in.damaged("a constant of {} elements of {} bytes each has {} bytes", count, size, data.size());
  }
  return {.kind = Attribute::Kind::dense, .type = &tensor, .text = data};
}

}  // namespace

Attribute read_number(const Type& type, Cursor& in) {
  if (type.kind == Type::Kind::scalar) {
    const int width = integer_width(type.name);
    if (width > 0 && width <= 64) return read_integer(type, width, in);
    // HLO's names for floats are MLIR's, in lower case.
    const std::optional<ElementType> format = type_named(lower_case(type.name));
    if (format && is_float(*format)) return read_float(type, *format, in);
  }
  return {.type = &type, .text = type.name};
}

Attribute read_dense(const Type& tensor, Cursor& in, Context& context) {
  const uint64_t size = in.varint();
  const Cursor start = in;
  std::string_view data = in.bytes(size);
  // Most writers pack booleans eight to a byte, lowest bit first, and some do not. Only the size
  // tells which. One byte for more than eight booleans is a value that they all equal.
  if (tensor.name == "i1") {
    const uint64_t count = element_count(tensor, start);
    if (count > 1 && size == (count + 7) / 8) {
      const std::span unpacked = context.allocate<char>(count);
      for (size_t i = 0; i < count; ++i) unpacked[i] = data[i / 8] >> i % 8 & 1;
      data = {unpacked.data(), count};
    }
  }
  return checked_dense(tensor, data, start);
}

Attribute read_dense_resource(const Type& tensor, Cursor& in, const Container& file) {
  const std::optional<std::string_view> data = in.look_up(file.resources, in.varint(), "resource");
  return data ? checked_dense(tensor, *data, in) : Attribute{.text = "dense_resource"};
}

Attribute read_dense_array(const Type& element, Cursor& in, Context& context) {
  const auto count = static_cast<int64_t>(in.count());
  const Type* tensor = context.make(Type{
      .kind = Type::Kind::tensor, .name = element.name, .dims = context.copy(std::array{count})});
  const uint64_t size = in.varint();
  const Cursor start = in;
  const Attribute dense = checked_dense(*tensor, in.bytes(size), start);
  const std::optional<std::vector<int64_t>> values = as_integers(dense);
  if (!values) return dense;
  return {.kind = Attribute::Kind::integers, .type = &element, .integers = context.copy(*values)};
}

}  // namespace hlod::mlir::bytecode
