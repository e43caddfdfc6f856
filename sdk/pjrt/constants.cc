#include "sdk/pjrt/constants.h"

#include <cstring>

#include "runtime/abi/array_type.h"
#include "sdk/pjrt/hooks.h"

namespace hlod::pjrt {
namespace {

constexpr std::string_view kSetAside = "hlod.Constant";

void edit_placeholders(hlo::Module& module, const auto& edit) {
  for (hlo::Computation& computation : *module.mutable_computations()) {
    for (std::string& bytes : *computation.mutable_instructions()) {
      if (bytes.find(kSetAside) == std::string::npos) continue;  // Quicker than parsing it.
      auto in = parse<hlo::Instruction>(bytes);
      if (in.target() != kSetAside) continue;
      edit(in);
      bytes = in.SerializeAsString();
    }
  }
}

/// A varint can be over twice as large as its element, so hlod's reader also takes these types as
/// raw bytes: see compiler/read/hlo_proto/literals.h.
bool is_spelled_as_varint(ElementType type) {
  using enum ElementType;
  return type == s32 || type == s64 || type == u32 || type == u64;
}

void add_elements(hlo::Instruction& constant) {
  const hlo::Shape& shape = constant.shape();
  const std::optional<ElementType> element = type_numbered(shape.element_type());
  if (!element) refuse("not supported: the element type of the constant '{}'", constant.name());
  const ArrayType type{*element, Ints(shape.dims().begin(), shape.dims().end())};
  std::string bytes = fetch_constant(constant.config());
  if (std::ssize(bytes) != type.bytes()) {
    fail(Fault::internal, "jaxlib gave {} bytes for a constant {}", bytes.size(), to_string(type));
  }
  hlo::Literal& literal = *constant.mutable_literal();
  literal.mutable_shape()->set_element_type(shape.element_type());
  *literal.mutable_shape()->mutable_dims() = shape.dims();
  set_elements(literal, is_spelled_as_varint(*element) ? ElementType::u8 : *element,
               std::move(bytes));
  constant.clear_target();
  constant.clear_config();
}

template <class T>
void fill(google::protobuf::RepeatedField<T>* items, std::string_view bytes) {
  items->Resize(static_cast<int>(bytes.size() / sizeof(T)), T{});
  if (!bytes.empty()) std::memcpy(items->mutable_data(), bytes.data(), bytes.size());
}

}  // namespace

void declare_constants(hlo::Module& module) {
  edit_placeholders(module, [](hlo::Instruction& in) { in.set_opcode("constant"); });
}

std::string serialize_with_constants(hlo::Module module) {
  edit_placeholders(module, add_elements);
  return module.SerializeAsString();
}

void set_elements(hlo::Literal& literal, ElementType type, std::string bytes) {
  switch (type) {
    case ElementType::pred: return fill(literal.mutable_preds(), bytes);
    case ElementType::s32: return fill(literal.mutable_s32s(), bytes);
    case ElementType::s64: return fill(literal.mutable_s64s(), bytes);
    case ElementType::u32: return fill(literal.mutable_u32s(), bytes);
    case ElementType::u64: return fill(literal.mutable_u64s(), bytes);
    case ElementType::f32: return fill(literal.mutable_f32s(), bytes);
    case ElementType::f64: return fill(literal.mutable_f64s(), bytes);
    case ElementType::c64: return fill(literal.mutable_c64s(), bytes);
    case ElementType::c128: return fill(literal.mutable_c128s(), bytes);
    default:
      const std::string field = fmt::format("{}s", info(type).name);
      hlo::Literal::GetReflection()->SetString(
          &literal, hlo::Literal::descriptor()->FindFieldByName(field), std::move(bytes));
  }
}

}  // namespace hlod::pjrt
