#pragma once

// Prints in-memory MLIR in one spelling, so that tests can compare what two texts mean. It leaves
// out what operation.h lets a reader choose: the order of attributes, the numbers of values, how a
// list of integers is held, and whether an empty list or a zero field is present.

#include <fmt/format.h>

#include <map>
#include <string>
#include <unordered_map>

#include "compiler/read/mlir/operation.h"

namespace hlod::mlir {

inline std::string print_each(const auto& items, const auto& print_item) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + print_item(item);
  return text;
}

inline std::string print_type(const Type* type) {
  const std::string members = print_each(type->members, print_type);
  switch (type->kind) {
    case Type::Kind::tensor: return fmt::format("{}[{}]", type->name, fmt::join(type->dims, ","));
    case Type::Kind::token: return "token";
    case Type::Kind::tuple: return "tuple<" + members + ">";
    case Type::Kind::future: return "future<" + members + ">";
    case Type::Kind::function:
      return fmt::format("({}) -> ({})", members, print_each(type->results, print_type));
    default: return std::string(type->name);
  }
}

/// Prints each element in hexadecimal, or just one if they are all equal.
inline std::string print_dense(const Attribute& dense) {
  const size_t size = element_size(dense.type->name);
  std::string_view bytes = dense.text;
  if (!bytes.empty() && bytes.starts_with(bytes.substr(size))) bytes = bytes.substr(0, size);
  std::string text = print_type(dense.type);
  for (; !bytes.empty(); bytes.remove_prefix(size)) {
    text += ' ';
    for (size_t i = size; i-- > 0;) text += fmt::format("{:02x}", static_cast<uint8_t>(bytes[i]));
  }
  return text;
}

inline std::string print_attribute(const Attribute* attribute);

inline std::string print_entries(NamedAttributes entries) {
  std::multimap<std::string_view, std::string> sorted;
  for (const auto& [name, value] : entries) {
    const std::string text = print_attribute(value);
    if (text != "[]" && text != "0") sorted.emplace(name, text);
  }
  const auto print_entry = [](const auto& e) { return fmt::format("{}={}", e.first, e.second); };
  return "{" + print_each(sorted, print_entry) + "}";
}

inline std::string print_attribute(const Attribute* attribute) {
  switch (attribute->kind) {
    case Attribute::Kind::boolean: return attribute->integer ? "true" : "false";
    case Attribute::Kind::integer: return std::to_string(attribute->integer);
    case Attribute::Kind::real: return fmt::format("{}f", attribute->real);
    case Attribute::Kind::string: return fmt::format("'{}'", attribute->text);
    case Attribute::Kind::type: return print_type(attribute->type);
    case Attribute::Kind::integers:
      return fmt::format("[{}]", fmt::join(attribute->integers, ", "));
    case Attribute::Kind::dense: return print_dense(*attribute);
    case Attribute::Kind::array: return "[" + print_each(attribute->items, print_attribute) + "]";
    case Attribute::Kind::dictionary:
      return std::string(attribute->text) + print_entries(attribute->entries);
    case Attribute::Kind::opaque: break;
  }
  return fmt::format("opaque({})", attribute->text);
}

class ModulePrinter {
 public:
  explicit ModulePrinter(const Context& context) : context_(context) {}

  std::string print(const Operation& op) {
    const auto print_use = [&](Value value) { return fmt::format("%{}", numbers_.at(value)); };
    std::string text = fmt::format("{}({}) {}", op.name, print_each(op.operands, print_use),
                                   print_entries(op.attributes));
    for (const Region& region : op.regions) {
      text += fmt::format(" region({}) {{\n", define(region.arguments));
      for (const Operation& inner : region.operations()) text += print(inner);
      text += '}';
    }
    return fmt::format("{} -> ({})\n", text, define(op.results));
  }

 private:
  std::string define(ValueRange values) {
    std::string text;
    for (int32_t i = 0; i < values.size; ++i) {
      const size_t number = numbers_.emplace(values[i], numbers_.size()).first->second;
      text += fmt::format("{}%{}: {}", i > 0 ? ", " : "", number,
                          print_type(&context_.type_of(values[i])));
    }
    return text;
  }

  const Context& context_;
  std::unordered_map<Value, size_t> numbers_;
};

}  // namespace hlod::mlir
