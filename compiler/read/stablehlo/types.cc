#include "compiler/read/stablehlo/types.h"

#include <algorithm>

namespace hlod::stablehlo {
namespace {

/// Types share their members, so a few bytes can describe a tuple of any size.
constexpr int64_t kMaxTupleSize = 1 << 20;

using E = ElementType;
// clang-format off
constexpr std::pair<std::string_view, ElementType> kElementTypes[] = {
    {"f32", E::f32}, {"i32", E::s32}, {"i1", E::pred}, {"ui32", E::u32}, {"bf16", E::bf16},
    {"f16", E::f16}, {"f64", E::f64}, {"complex<f32>", E::c64}, {"complex<f64>", E::c128},
    {"i4", E::s4}, {"i8", E::s8}, {"i16", E::s16}, {"i64", E::s64}, {"index", E::s64},
    {"si4", E::s4}, {"si8", E::s8}, {"si16", E::s16}, {"si32", E::s32}, {"si64", E::s64},
    {"ui4", E::u4}, {"ui8", E::u8}, {"ui16", E::u16}, {"ui64", E::u64},
    {"i2", E::s2}, {"si2", E::s2}, {"ui2", E::u2},
    {"f4E2M1FN", E::f4e2m1fn}, {"f6E2M3FN", E::f6e2m3fn}, {"f6E3M2FN", E::f6e3m2fn},
    {"f8E3M4", E::f8e3m4}, {"f8E4M3", E::f8e4m3}, {"f8E4M3FN", E::f8e4m3fn},
    {"f8E4M3FNUZ", E::f8e4m3fnuz}, {"f8E4M3B11FNUZ", E::f8e4m3b11fnuz},
    {"f8E5M2", E::f8e5m2}, {"f8E5M2FNUZ", E::f8e5m2fnuz},
    {"f8E5M3FNU", E::f8e5m3fnu}, {"f8E8M0FNU", E::f8e8m0fnu},
};
// clang-format on

}  // namespace

std::optional<ElementType> element_type(std::string_view name) {
  for (const auto& [spelling, element] : kElementTypes) {
    if (spelling == name) return element;
  }
  return std::nullopt;
}

bool is_dynamic(const mlir::Type& type) {
  return std::ranges::find(type.dims, mlir::kDynamic) != type.dims.end();
}

TypeConverter::Converted TypeConverter::convert_array(const mlir::Type& type) {
  Converted result;
  Ints dims(type.dims.begin(), type.dims.end());
  if (is_dynamic(type)) {
    result.unsupported = "dynamic dimensions";
    std::ranges::replace(dims, mlir::kDynamic, 0);
  }
  const std::optional<ElementType> element = element_type(type.name);
  if (!element) result.unsupported = "element type " + hlo::in_quotes(type.name);
  result.shape = builder_.array(element.value_or(ElementType::u8), dims);
  return result;
}

TypeConverter::Converted TypeConverter::convert_tuple(const mlir::Type& type) {
  Converted result;
  std::vector<const hlo::Shape*> members;
  for (const mlir::Type* each : type.members) {
    const Converted& member = convert(*each);
    hlo::ModuleBuilder::check_tuple_depth(member.depth);
    members.push_back(member.shape);
    if (result.unsupported.empty()) result.unsupported = member.unsupported;
    result.depth = std::max(result.depth, member.depth);
    result.size += member.size;
  }
  if (result.size > kMaxTupleSize) {
    refuse("a tuple holds more than the limit of {} arrays and tuples", kMaxTupleSize);
  }
  ++result.depth;
  // An asynchronous op runs where it starts, so a future is simply its value.
  const bool is_bare = type.kind == mlir::Type::Kind::future && members.size() == 1;
  result.shape = is_bare ? members[0] : builder_.tuple(std::move(members));
  return result;
}

const TypeConverter::Converted& TypeConverter::convert(const mlir::Type& type) {
  if (const auto known = converted_.find(&type); known != converted_.end()) return known->second;
  Converted result;
  switch (type.kind) {
    case mlir::Type::Kind::scalar:
    case mlir::Type::Kind::tensor: result = convert_array(type); break;
    case mlir::Type::Kind::tuple:
    case mlir::Type::Kind::future: result = convert_tuple(type); break;
    case mlir::Type::Kind::token: result.shape = builder_.array(ElementType::token, {}); break;
    case mlir::Type::Kind::function: refuse("a value cannot be a function");
    case mlir::Type::Kind::other:
      result = {builder_.array(ElementType::u8, {}), "type " + hlo::in_quotes(type.name)};
  }
  return converted_.emplace(&type, std::move(result)).first->second;
}

const hlo::Shape* TypeConverter::shape(const mlir::Type& type, hlo::OriginId origin) {
  const Converted& converted = convert(type);
  if (!converted.unsupported.empty()) builder_.note_unsupported(converted.unsupported, origin);
  return converted.shape;
}

bool TypeConverter::matches(const mlir::Type& type, const hlo::Shape& shape) {
  if (type.name.starts_with("!mhlo.async_bundle")) return true;  // Readers skip its members.
  if (!is_dynamic(type)) {
    const Converted& converted = convert(type);
    return converted.shape == &shape &&
           (converted.unsupported.empty() || builder_.has_unsupported());
  }
  const auto fits = [](int64_t stated, int64_t size) {
    return stated == mlir::kDynamic || stated == size;
  };
  return element_type(type.name) == shape.element &&
         std::ranges::equal(type.dims, shape.dims, fits);
}

}  // namespace hlod::stablehlo
