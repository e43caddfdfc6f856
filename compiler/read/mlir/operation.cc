#include "compiler/read/mlir/operation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "support/numbers.h"

namespace hlod::mlir {
namespace {

/// The width in "i32", "ui4", "bf16" or "f8E5M2", or 0 if `name` is not of that form.
int bit_width(std::string_view name) {
  if (name == "index") return 64;
  if (name == "tf32") return 32;
  const size_t digits = std::min(name.find_first_of("0123456789"), name.size());
  const std::string_view family = name.substr(0, digits);
  if (family != "i" && family != "si" && family != "ui" && family != "f" && family != "bf")
    return 0;
  name.remove_prefix(digits);
  return consume_number<uint16_t>(name).value_or(0);
}

std::optional<std::vector<int64_t>> dense_integers(const Attribute& dense) {
  constexpr int64_t kLongestSplat = 1 << 14;
  const std::string_view name = dense.type->name;
  const int bits = bit_width(name);
  if (bits == 0 || bits > 64 || name.find('f') != name.npos) return std::nullopt;
  const size_t size = element_size(name);
  int64_t count = 1;
  for (const int64_t extent : dense.type->dims) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) return std::nullopt;
  }
  const bool is_splat = dense.text.size() == size;
  if (is_splat ? count > kLongestSplat : dense.text.size() / size != static_cast<size_t>(count)) {
    return std::nullopt;
  }
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t raw = 0;
    std::memcpy(&raw, dense.text.data() + (is_splat ? 0 : i * size), size);
    const uint64_t high = raw << (64 - bits);
    if (bits == 1) {
      values[i] = raw != 0;
    } else if (name.starts_with('u')) {
      values[i] = static_cast<int64_t>(high >> (64 - bits));
    } else {
      values[i] = static_cast<int64_t>(high) >> (64 - bits);
    }
  }
  return values;
}

}  // namespace

int element_size(std::string_view name) {
  constexpr std::string_view kComplex = "complex<";
  if (name.starts_with(kComplex)) return 2 * ((bit_width(name.substr(kComplex.size())) + 7) / 8);
  return (bit_width(name) + 7) / 8;
}

const Attribute* find(NamedAttributes attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &NamedAttribute::name);
  return found == attributes.end() ? nullptr : found->value;
}

std::optional<std::vector<int64_t>> as_integers(const Attribute& attribute) {
  using enum Attribute::Kind;
  if (attribute.kind == dense) return dense_integers(attribute);
  if (attribute.kind == integers) {
    return std::vector(attribute.integers.begin(), attribute.integers.end());
  }
  if (attribute.kind != array) return std::nullopt;
  std::vector<int64_t> values;
  for (const Attribute* item : attribute.items) {
    if (item->kind != integer && item->kind != boolean) return std::nullopt;
    values.push_back(item->integer);
  }
  return values;
}

std::string to_string(Place place) {
  if (place.line == 0) return fmt::format("byte {}", place.offset);
  return fmt::format("line {}, column {}", place.line, place.column);
}

}  // namespace hlod::mlir
