#include "support/text.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include "support/error.h"
#include "support/numbers.h"

namespace hlod {
namespace {

/// The length of the character that `bytes` starts with, or 0 if it starts with none.
size_t character_length(std::string_view bytes) {
  const auto first = static_cast<uint8_t>(bytes[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;

  uint32_t code = first & (0x7f >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<uint32_t, 5> least_of_length = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least_of_length[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    if (const size_t length = character_length(bytes)) {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes[0]));
      bytes.remove_prefix(1);
    }
  }
  return text;
}

std::string escape_controls(std::string_view text, std::string_view kept) {
  std::string shown;
  for (const char byte : as_utf8(text)) {
    const auto code = static_cast<unsigned char>(byte);
    const bool is_c1 = code < 0xA0 && shown.ends_with('\xC2');
    if (is_c1) shown.pop_back();
    if (is_c1 || ((code < ' ' || code == 0x7F) && kept.find(byte) == kept.npos)) {
      shown += fmt::format("\\x{:02x}", code);
    } else {
      shown += byte;
    }
  }
  return shown;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string count_of(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string size_text(double bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const char* prefix = "KMGTPEZY";
  while ((bytes /= 1024) >= 1024 && prefix[1] != '\0') ++prefix;
  return fmt::format("{:.1f} {}iB", bytes, *prefix);
}

int64_t parse_byte_size(std::string_view text) {
  std::string_view rest = text;
  const double amount = consume_number<double>(rest).value_or(-1);
  std::string unit = lower_case(rest);
  std::erase(unit, ' ');
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  if (power > 0) unit.erase(0, unit.substr(1) == "i" || unit.substr(1) == "ib" ? 2 : 1);
  const double bytes = std::ldexp(amount, 10 * static_cast<int>(power));
  if (!(unit.empty() || unit == "b") || !(bytes >= 0 && bytes < 0x1p62)) {
    fail(Fault::usage, "'{:.40}' is not a size: write a number of bytes, or one like 512M or 8G",
         text);
  }
  return static_cast<int64_t>(std::ceil(bytes));
}

}  // namespace hlod
