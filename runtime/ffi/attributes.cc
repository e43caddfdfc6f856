#include "runtime/ffi/attributes.h"

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "support/error.h"

namespace hlod::ffi {
namespace {

using AttributeSpec = proto::ForeignCall::Attribute;

abi::Attributes::Kind kind_of(const AttributeSpec& attribute) {
  switch (attribute.kind()) {
    case AttributeSpec::SCALAR: return abi::Attributes::scalar;
    case AttributeSpec::ARRAY: return abi::Attributes::array;
    case AttributeSpec::STRING: return abi::Attributes::string;
    case AttributeSpec::DICTIONARY: return abi::Attributes::dictionary;
    default: refuse("the executable is damaged: an attribute is of no known kind");
  }
}

size_t count_elements(const AttributeSpec& attribute) {
  const std::optional<ElementType> type = type_numbered(attribute.type());
  const size_t each = type ? byte_size(*type) : 0, bytes = attribute.value().size();
  if (each == 0 ||
      (attribute.kind() == AttributeSpec::SCALAR ? bytes != each : bytes % each != 0)) {
    refuse("the executable is damaged: an attribute does not fit its type");
  }
  return bytes / each;
}

}  // namespace

template <class T>
const T& AttributeStore::keep(T value) {
  auto kept = std::make_shared<const T>(std::move(value));
  parts_.push_back(kept);
  return *kept;
}

const void* AttributeStore::add_value(const auto& attribute) {
  const abi::Attributes::Kind kind = kind_of(attribute);
  if (kind == abi::Attributes::dictionary) return &keep(add_dictionary(attribute.entries()));

  // A vector's bytes are aligned for any element. Some handlers expect a null after a string.
  const std::string& value = attribute.value();
  const char* bytes = keep(std::vector(value.c_str(), value.c_str() + value.size() + 1)).data();
  if (kind == abi::Attributes::string) return &keep(abi::Text{bytes, value.size()});

  const auto element = static_cast<abi::Element>(attribute.type());
  const size_t count = count_elements(attribute);
  if (kind == abi::Attributes::array) return &keep(abi::Array{element, count, bytes});
  return &keep(abi::Scalar{element, bytes});
}

abi::Attributes AttributeStore::add_dictionary(const auto& entries) {
  std::vector<abi::Attributes::Kind> kinds;
  std::vector<const abi::Text*> names;
  std::vector<const void*> values;
  for (const AttributeSpec& entry : entries) {
    kinds.push_back(kind_of(entry));
    names.push_back(&keep(abi::Text{keep(entry.name()).c_str(), entry.name().size()}));
    values.push_back(add_value(entry));
  }
  return {{sizeof(abi::Attributes)},
          entries.size(),
          keep(std::move(kinds)).data(),
          keep(std::move(names)).data(),
          keep(std::move(values)).data()};
}

AttributeStore::AttributeStore(const proto::ForeignCall& spec)
    : dictionary_(add_dictionary(spec.attributes())) {}

}  // namespace hlod::ffi
