#include "compiler/read/hlo_text/foreign_syntax.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/read/hlo_text/group_syntax.h"
#include "compiler/read/hlo_text/literal_syntax.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::hlo {
namespace {

/// In the order of their numbers.
constexpr std::string_view kApiVersions[] = {
    "API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"};

/// Decodes one of C's escapes, which `text` starts with after its backslash, and removes it.
char take_c_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "abfnrtv", kMeanings = "\a\b\f\n\r\t\v";
  const bool is_hex = text.front() == 'x';
  std::string_view digits = is_hex ? text.substr(1, 2) : text.substr(0, 3);
  const size_t longest = digits.size();
  if (const auto code = consume_number<unsigned>(digits, is_hex ? 16 : 8)) {
    text.remove_prefix(is_hex + longest - digits.size());
    return static_cast<char>(*code);
  }
  const char letter = text.front();
  text.remove_prefix(1);
  return kLetters.find(letter) == kLetters.npos ? letter : kMeanings[kLetters.find(letter)];
}

std::string c_string(std::string_view bytes) {
  std::string text = "\"";
  for (const unsigned char c : bytes) {
    if (c == '"' || c == '\\') text += '\\';
    text += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c))
                                 : fmt::format("\\{:03o}", unsigned{c});
  }
  return text + '"';
}

/// Parses "{{0}: (1, {}), ...}".
void parse_aliases(Scanner& scanner, std::vector<StatedCall::Alias>& aliases) {
  scanner.expect('{');
  scanner.items_until('}', [&] {
    StatedCall::Alias& alias = aliases.emplace_back(StatedCall::Alias{scanner.integer_list()});
    scanner.expect(':');
    scanner.expect('(');
    alias.operand = scanner.integer();
    scanner.expect(',');
    alias.operand_path = scanner.integer_list();
    scanner.expect(')');
  });
}

/// `layout` moves past those that it uses.
std::string print_laid_out(const Shape& shape, std::vector<Ints>::const_iterator& layout) {
  if (shape.is_tuple()) {
    std::vector<std::string> members;
    for (const Shape* member : shape.members) members.push_back(print_laid_out(*member, layout));
    return fmt::format("({})", fmt::join(members, ", "));
  }
  const Ints& own = *layout++;
  return to_string(shape) + (own.empty() ? "" : fmt::format("{{{}}}", fmt::join(own, ",")));
}

std::string print_handler(std::string_view target, int64_t api_version, bool has_side_effect,
                          const std::string& config) {
  std::string text = fmt::format(", custom_call_target={}, api_version={}", c_string(target),
                                 kApiVersions[api_version]);
  if (has_side_effect) text += ", custom_call_has_side_effect=true";
  if (config.empty()) return text;
  return text +
         ", backend_config=" + (api_version == ForeignCall::kTypedFfi ? config : c_string(config));
}

}  // namespace

bool parse_foreign_attribute(Scanner& scanner, std::string_view key, StatedCall& call) {
  if (key == "api_version") {
    const std::string_view word = scanner.name("an API version");
    const auto* version = std::ranges::find(kApiVersions, word);
    if (version == std::end(kApiVersions)) refuse("unknown api_version {}", in_quotes(word));
    call.api_version = version - kApiVersions;
  } else if (key == "custom_call_has_side_effect") {
    std::string flag;
    parse_element(scanner, ElementType::pred, flag);
    call.has_side_effect = flag[0] != 0;
  } else if (key == "operand_layout_constraints") {
    call.fixes_layouts = true;
    call.operand_layouts = parse_layouts(scanner.skip_value());
  } else if (key == "output_to_operand_aliasing") {
    parse_aliases(scanner, call.aliases);
  } else {
    return false;
  }
  return true;
}

std::string parse_c_string(Scanner& scanner) {
  std::string bytes;
  for (std::string_view rest = scanner.string(); !rest.empty();) {
    const char first = rest.front();
    rest.remove_prefix(1);
    bytes += first == '\\' ? take_c_escape(rest) : first;
  }
  return bytes;
}

std::vector<Ints> parse_layouts(std::string_view shapes) {
  std::vector<Ints> layouts;
  for (Scanner scanner(shapes); !scanner.at_end();) {
    if (std::ranges::any_of("{}(),", [&](char c) { return c != '\0' && scanner.eat(c); })) continue;
    scanner.name("a shape");
    scanner.expect('[');
    scanner.skip_to_closing_bracket();
    Ints& layout = layouts.emplace_back();
    if (!scanner.eat('{')) continue;
    for (; scanner.at_integer(); scanner.eat(',')) layout.push_back(scanner.integer());
    scanner.skip_to_closing_bracket();
  }
  return layouts;
}

std::string print_foreign_call(const Computation& computation, const Instruction& in,
                               std::string_view operands) {
  const StatedCall call = state_foreign_call(computation, in);
  std::vector<std::string> constraints, aliases;
  auto layout = call.operand_layouts.begin();
  for (const Id id : in.operands) {
    constraints.push_back(print_laid_out(*computation[id].shape, layout));
  }
  for (const auto& [result_path, operand, operand_path] : call.aliases) {
    aliases.push_back(fmt::format("{{{}}}: ({}, {{{}}})", fmt::join(result_path, ","), operand,
                                  fmt::join(operand_path, ",")));
  }
  layout = call.result_layouts.begin();
  std::string text = fmt::format(
      "{} custom-call({}){}, operand_layout_constraints={{{}}}", print_laid_out(*in.shape, layout),
      operands, print_handler(call.target, call.api_version, call.has_side_effect, call.config),
      fmt::join(constraints, ", "));
  if (aliases.empty()) return text;
  return text + fmt::format(", output_to_operand_aliasing={{{}}}", fmt::join(aliases, ", "));
}

std::string summarize_foreign_call(const Instruction& in) {
  const ForeignCall call = foreign_call_of(in);
  std::string text = print_handler(
      call.target, call.api_version, call.has_side_effect,
      call.attributes.empty() ? call.opaque : print_foreign_attributes(call.attributes));
  const auto add = [&](std::string_view key, const Groups& lists) {
    if (!lists.empty()) text += fmt::format(", {}={}", key, print_groups(lists));
  };
  Groups aliases;
  for (const auto& [operand, result] : call.aliases) aliases.push_back({operand, result});
  add("operand_layouts", call.operand_layouts);
  add("result_layouts", call.result_layouts);
  add("aliases", aliases);
  return text;
}

}  // namespace hlod::hlo
