#include "compiler/read/mlir/bytecode/decoder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/bytecode/numbers.h"
#include "compiler/read/mlir/bytecode/properties.h"
#include "compiler/read/mlir/text/reader.h"

namespace hlod::mlir::bytecode {
namespace {

/// A tree may have this many nodes for each byte of the file. Real ones come nowhere near: the
/// largest is a function's list of shardings, which takes several bytes for each argument.
constexpr uint64_t kNodesPerByte = 64;

/// Many constants can share a type, and each of them reads its name and its dimensions. These two
/// limits keep that linear. The importer's own limit on the rank is much lower.
constexpr size_t kLongestTypeName = 200;
constexpr size_t kMostDimensions = 256;

void check_rank(size_t rank, const Cursor& in) {
  if (rank > kMostDimensions)
    in.refuse(fmt::format("a tensor has rank {}, which is too high", rank));
}

std::string_view nth_keyword(std::string_view keywords, Cursor& in) {
  const uint64_t number = in.varint();
  std::string_view rest = keywords;
  for (uint64_t skipped = 0; skipped < number && !rest.empty(); ++skipped) take_word(rest);
  if (rest.empty()) in.damaged("{} is not the number of one of {}", number, keywords);
  return take_word(rest);
}

}  // namespace

Decoder::Decoder(const Container& file, Context& context)
    : file_(file),
      context_(context),
      attributes_(file.attributes.size()),
      types_(file.types.size()) {}

template <class T>
const T& Decoder::decode_once(Slot<T>& slot, const Entry& entry,
                              const T* (Decoder::*decode)(const Entry&)) {
  if (!slot.value) {
    if (std::exchange(slot.is_started, true)) {
      entry.bytes.damaged("an attribute or type contains itself");
    }
    const Tree parent = std::exchange(tree_, {});
    if (++nesting_ <= kMaxNesting) slot.value = (this->*decode)(entry);
    if (!slot.value || tree_.depth > kMaxNesting) {
      entry.bytes.refuse(fmt::format("attributes and types nest more than {} deep", kMaxNesting));
    }
    if (tree_.nodes > kNodesPerByte * file_.size) {
      entry.bytes.refuse(
          fmt::format("an attribute or type repeats its parts until it has {}, "
                      "which is more than {} for each byte of the module",
                      tree_.nodes, kNodesPerByte));
    }
    --nesting_;
    slot.tree = std::exchange(tree_, parent);
  }
  tree_.nodes += std::min(slot.tree.nodes, ~tree_.nodes);
  tree_.depth = std::max(tree_.depth, slot.tree.depth + 1);
  return *slot.value;
}

const Attribute& Decoder::attribute(const Cursor& from, uint64_t index) {
  const Entry& entry = from.look_up(file_.attributes, index, "attribute");
  return decode_once(attributes_[index], entry, &Decoder::decode_attribute);
}

const Type& Decoder::type(const Cursor& from, uint64_t index) {
  const Entry& entry = from.look_up(file_.types, index, "type");
  return decode_once(types_[index], entry, &Decoder::decode_type);
}

std::string_view Decoder::string_attribute(Cursor& in) {
  const Attribute& found = attribute(in);
  if (found.kind != Attribute::Kind::string) in.damaged("a name is not a string");
  return found.text;
}

void Decoder::append(std::vector<NamedAttribute>& list, std::string_view name,
                     const Attribute* value) {
  using enum Attribute::Kind;
  // VHLO has no optional attributes. It writes the type `none` for one that is absent.
  if (!value || (value->kind == type && value->type->name == "none")) return;
  // Dimension numbers that were stored as text, such as CHLO's, are known by their name.
  if (value->kind == dictionary &&
      (value->text == kFlattened || name.ends_with("dimension_numbers"))) {
    list.insert(list.end(), value->entries.begin(), value->entries.end());
  } else {
    list.push_back({name, value});
  }
}

std::string_view Decoder::unknown(const Entry& entry, std::string_view what, uint64_t code) {
  const DialectName& dialect = file_.dialects[entry.dialect];
  const std::string name =
      fmt::format("{} {} of the dialect {}", what, code, hlo::in_quotes(dialect.name));
  if (dialect.dialect == Dialect::vhlo) refuse_as_too_new(entry.bytes, name);
  return context_.copy_text(name);
}

std::string_view Decoder::text_of(const Entry& entry) {
  const std::string_view text = entry.bytes.rest().substr(0, entry.bytes.rest().find('\0'));
  tree_.nodes += text.size();
  return text;
}

// Text that does not parse is an error only if an op needs it, and the importer then reports it.
const Attribute* Decoder::attribute_from_text(const Entry& entry) {
  const std::string_view text = text_of(entry);
  try {
    return &read_attribute(text, context_);
  } catch (const Error&) {
    return context_.make(Attribute{.text = text});
  }
}

const Type* Decoder::type_from_text(const Entry& entry) {
  const std::string_view text = text_of(entry);
  Type type{.name = text};
  try {
    type = read_type(text, context_);
  } catch (const Error&) {
    // It stays a type of kind `other`.
  }
  check_rank(type.dims.size(), entry.bytes);
  type.name = type.name.substr(0, kLongestTypeName);
  return context_.make(type);
}

const Attribute* Decoder::decode_attribute(const Entry& entry) {
  if (entry.is_text) return attribute_from_text(entry);
  Cursor in = entry.bytes;
  const uint64_t code = in.varint();
  const AttributeEncoding* row = attribute_encoding(file_.dialects[entry.dialect].dialect, code);
  if (!row) return context_.make(Attribute{.text = unknown(entry, "attribute", code)});

  const Attribute* result = nullptr;
  if (row->name.empty()) {
    for (const Field& each : row->fields) {
      const Attribute* value = field(each, in);
      if (!result) result = value;
    }
  } else {
    std::vector<NamedAttribute> entries;
    for (const Field& each : row->fields) append(entries, each.name, field(each, in));
    result = context_.make(Attribute{
        .kind = Attribute::Kind::dictionary, .text = row->name, .entries = context_.copy(entries)});
  }
  if (result->kind != Attribute::Kind::opaque) in.expect_end("an attribute");
  return result;
}

const Attribute* Decoder::field(const Field& field, Cursor& in) {
  using Kind = Attribute::Kind;
  const auto make = [&](const Attribute& value) { return context_.make(value); };
  const auto whole = [&](Kind kind, int64_t value) {
    return make({.kind = kind, .integer = value});
  };
  switch (field.wire) {
    case Wire::attribute: return &attribute(in);
    case Wire::optional_attribute: {
      const auto [index, is_present] = in.flagged();
      return is_present ? &attribute(in, index) : nullptr;
    }
    case Wire::attribute_if_varint: return in.varint() ? &attribute(in) : nullptr;
    case Wire::attribute_if_byte: return in.byte() ? &attribute(in) : nullptr;
    case Wire::attributes: {
      const std::span items = context_.allocate<const Attribute*>(in.count());
      for (const Attribute*& item : items) item = &attribute(in);
      return make({.kind = Kind::array, .items = items});
    }
    case Wire::dictionary: {
      const std::span entries = context_.allocate<NamedAttribute>(in.count());
      for (NamedAttribute& entry : entries) entry = {string_attribute(in), &attribute(in)};
      return make({.kind = Kind::dictionary, .entries = entries});
    }
    case Wire::type: return make({.kind = Kind::type, .type = &type(in)});
    case Wire::string: return make({.kind = Kind::string, .text = file_.string(in)});
    case Wire::keyword: return make({.kind = Kind::string, .text = nth_keyword(field.name, in)});
    case Wire::unit: return whole(Kind::boolean, true);
    case Wire::boolean_byte: return whole(Kind::boolean, in.byte() != 0);
    case Wire::boolean_varint: return whole(Kind::boolean, in.varint() != 0);
    case Wire::varint: return whole(Kind::integer, static_cast<int64_t>(in.varint()));
    case Wire::optional_varint: {
      const auto [value, is_present] = in.flagged();
      return is_present ? whole(Kind::integer, static_cast<int64_t>(value)) : nullptr;
    }
    case Wire::integer: return whole(Kind::integer, in.signed_varint());
    case Wire::integers: return make({.kind = Kind::integers, .integers = integers(in)});
    case Wire::real:
      return make({.kind = Kind::real, .real = std::bit_cast<double>(in.signed_varint())});
    case Wire::number: return make(read_number(type(in), in));
    case Wire::dense: return make(read_dense(type(in), in, context_));
    case Wire::dense_array: return make(read_dense_array(type(in), in, context_));
    case Wire::dense_resource: return make(read_dense_resource(type(in), in, file_));
  }
  __builtin_unreachable();
}

std::span<const int64_t> Decoder::integers(Cursor& in) {
  const std::span values = context_.allocate<int64_t>(in.count());
  for (int64_t& value : values) value = in.signed_varint();
  return values;
}

std::span<const Type* const> Decoder::types(Cursor& in) {
  const std::span members = context_.allocate<const Type*>(in.count());
  for (const Type*& member : members) member = &type(in);
  return members;
}

Type Decoder::tensor(Cursor& in) {
  const std::span dims = context_.allocate<int64_t>(in.count());
  check_rank(dims.size(), in);
  for (int64_t& size : dims) {
    size = in.signed_varint();
    if (size == std::numeric_limits<int64_t>::min()) {
      size = kDynamic;
    } else if (size < 0) {
      in.damaged("a tensor has a dimension of size {}", size);
    }
  }
  const Type& element = type(in);
  if (element.kind == Type::Kind::tensor) in.damaged("a tensor's elements are tensors");
  return {.kind = Type::Kind::tensor, .name = element.name, .dims = dims};
}

const Type* Decoder::decode_type(const Entry& entry) {
  using Kind = Type::Kind;
  if (entry.is_text) return type_from_text(entry);
  Cursor in = entry.bytes;
  const uint64_t code = in.varint();
  const TypeEncoding* row = type_encoding(file_.dialects[entry.dialect].dialect, code);
  if (!row) return context_.make(Type{.name = unknown(entry, "type", code)});

  Type result{.kind = Kind::scalar, .name = row->name};
  switch (row->form) {
    case TypeForm::scalar: break;
    case TypeForm::token: result = {.kind = Kind::token, .name = "!stablehlo.token"}; break;
    case TypeForm::integer: {
      constexpr std::string_view kPrefixes[] = {"i", "si", "ui", "i"};
      const uint64_t both = in.varint();
      result.name = context_.copy_text(fmt::format("{}{}", kPrefixes[both & 3], both >> 2));
      break;
    }
    case TypeForm::complex: {
      const std::string part = hlo::printable(type(in).name);
      result.name = context_.copy_text("complex<" + part + ">");
      break;
    }
    case TypeForm::encoded_tensor: in.varint(); [[fallthrough]];
    case TypeForm::tensor: result = tensor(in); break;
    case TypeForm::placed_memref: in.varint(); [[fallthrough]];
    case TypeForm::memref:
      result = tensor(in);
      in.varint();
      break;
    case TypeForm::tuple: result = {Kind::tuple, "tuple", {}, types(in)}; break;
    case TypeForm::future: result = {Kind::future, "!stablehlo.future", {}, types(in)}; break;
    case TypeForm::function: result = {Kind::function, "function", {}, types(in), types(in)}; break;
    case TypeForm::other: return context_.make(Type{.name = row->name});
  }
  in.expect_end("a type");
  return context_.make(result);
}

}  // namespace hlod::mlir::bytecode
