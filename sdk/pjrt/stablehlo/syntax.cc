#include "sdk/pjrt/stablehlo/syntax.h"

#include <charconv>

#include "runtime/abi/element_type.h"
#include "sdk/pjrt/scanner.h"

namespace hlod::pjrt::stablehlo {
namespace {

std::string_view enclosed(Scanner& text, std::string_view open, std::string_view close) {
  if (!text.take(open)) return {};
  const std::string_view inside = text.until(close.substr(0, 1));
  text.expect(close);
  return inside;
}

Operation read_operation(Scanner& text);

Region read_region(Scanner& text) {
  Region region;
  text.expect("{");
  if (text.take("^bb0")) {
    text.list("(", "):", [&] {
      const std::string_view name = text.until(":");
      text.expect(":");
      region.arguments.push_back({name, text.until(" ,)")});
      enclosed(text, "loc(", ")");
    });
  }
  while (!text.take("}")) region.operations.push_back(read_operation(text));
  return region;
}

Operation read_operation(Scanner& text) {
  Operation op;
  if (text.at("%")) {
    op.result = text.until(" :");
    if (text.take(":")) text.number();
    text.expect("=");
  }
  op.name = text.name();
  text.list("(", ")", [&] {
    op.operands.push_back({text.until("#,)")});
    if (text.take("#")) op.operands.back().number = text.number();
  });
  op.properties = enclosed(text, "<{", "}>");
  if (text.at("(")) text.list("(", ")", [&] { op.regions.push_back(read_region(text)); });
  op.attributes = enclosed(text, "{", "}");
  text.expect(":");
  enclosed(text, "(", ")");
  text.expect("->");
  const auto read_result = [&] { op.result_types.push_back(text.until(" ,)\n")); };
  text.at("(") ? text.list("(", ")", read_result) : read_result();
  op.location = enclosed(text, "loc(", ")");
  return op;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || text.substr(++i).starts_with('\\')) {
      plain += text[i];
    } else {
      plain += from_hex(text.substr(i++, 2));
    }
  }
  return plain;
}

ElementType element_named(std::string_view name) {
  std::string spelt(name);
  if (name.starts_with("ui")) spelt.erase(1, 1);
  if (name.starts_with('i')) spelt = name == "i1" ? "pred" : spelt.replace(0, 1, "s");
  const std::optional<ElementType> type = type_named(spelt);
  if (!type) refuse("not supported: the type {}", name);
  return *type;
}

}  // namespace

Source::Source(std::string_view whole) {
  for (Scanner text(whole); !text.at_end();) {
    if (text.at("#")) {
      const std::string_view alias = text.name();
      text.expect("= loc(");
      aliases_[alias] = text.until(")");
      text.expect(")");
    } else {
      if (!module_.name.empty()) text.give_up();
      module_ = read_operation(text);
    }
  }
}

std::string_view Source::alias(std::string_view name) const {
  const auto found = aliases_.find(name);
  return found == aliases_.end() ? "" : found->second;
}

// A location is one of: #alias, callsite(CALLEE at CALLER), "name"(INNER), "file":LINE:...
int Stacks::add(std::string_view location, int caller, std::string_view function) {
  Scanner text(location);
  if (text.at("#")) {
    const std::string_view alias = text.until(" )");
    const auto [known, is_new] = frames_.try_emplace({alias, caller});
    if (is_new) known->second = add(source_.alias(alias), caller, function);
    return known->second;
  }
  if (text.take("callsite(")) {
    const std::string_view callee = text.until(" ");
    text.expect("at");
    return add(callee, add(text.until(")"), caller));
  }
  if (!text.at("\"")) return caller;
  const std::string_view name = text.name();
  if (text.take("(")) return add(text.until(")"), caller, name);
  if (!text.take(":")) return caller;

  const auto [file, is_new] = files_.try_emplace(name, table_.files_size() + 1);
  if (is_new) table_.add_files(unescaped(name));
  table_.add_functions(std::string(function));
  hlo::StackFrames::Location& place = *table_.add_locations();
  place.set_file_id(file->second);
  place.set_line(static_cast<int>(text.number()));
  hlo::StackFrames::Frame& frame = *table_.add_frames();
  frame.set_location_id(table_.locations_size());
  frame.set_caller_id(caller);
  return table_.frames_size();
}

hlo::Shape read_type(std::string_view type) {
  Scanner text(type);
  text.expect("tensor<");
  hlo::Shape shape;
  while (!text.at("f") && !text.at("i") && !text.at("u") && !text.at("b")) {
    shape.add_dims(text.number());
    text.expect("x");
  }
  shape.set_element_type(static_cast<int>(element_named(text.until(">"))));
  return shape;
}

std::string from_hex(std::string_view digits) {
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    uint8_t byte = 0;
    const char* pair = &digits[2 * i];
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) Scanner(digits).give_up();
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace hlod::pjrt::stablehlo
