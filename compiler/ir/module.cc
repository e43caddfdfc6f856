#include "compiler/ir/module.h"

#include <fmt/core.h>

namespace hlod::hlo {

size_t hash_of_form(const Instruction& instruction) {
  auto hash = static_cast<size_t>(instruction.op);
  const auto mix = [&](size_t value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29); };
  mix(reinterpret_cast<size_t>(instruction.shape));
  for (const auto& [attr, values] : instruction.attributes.entries()) {
    for (const int64_t value : values) mix(value);
  }
  return hash;
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string result;
  for (const unsigned char c : text.substr(0, kLongest)) {
    result += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c))
                                   : fmt::format("\\x{:02x}", unsigned{c});
  }
  return text.size() > kLongest ? result + "..." : result;
}

std::string in_quotes(std::string_view text) { return "'" + printable(text) + "'"; }

std::string describe(const Origin& origin) {
  std::string place = origin.text_line > 0 ? fmt::format("line {}", origin.text_line) : "";
  if (place.empty() && origin.byte_offset > 0) place = fmt::format("byte {}", origin.byte_offset);
  if (!origin.source_file.empty()) {
    place += (place.empty() ? "from " : ", from ") + printable(origin.source_file);
    if (origin.source_line > 0) place += fmt::format(":{}", origin.source_line);
  }
  const std::string name =
      origin.name.empty() ? "an unnamed instruction" : "instruction " + in_quotes(origin.name);
  return place.empty() ? name : fmt::format("{} ({})", name, place);
}

std::string describe(const Module& module, const Instruction& instruction) {
  if (instruction.origin != kNone) return describe(module.origins[instruction.origin]);
  return fmt::format("an unnamed {} instruction", info(instruction.op).name);
}

}  // namespace hlod::hlo
