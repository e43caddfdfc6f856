// Reading numbers from text, without the C library's locales and its habit of skipping blanks.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace hlod {

/// Reads the number at the front of `text`, and removes it from there. Returns nothing, and leaves
/// `text` alone, if there is no number or it does not fit a Number. An integer may have a `base`.
template <class Number, class... Base>
std::optional<Number> consume_number(std::string_view& text, Base... base) {
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

/// Like consume_number, but the number must be all of `text`.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  const std::optional<Number> number = consume_number<Number>(text, base...);
  return text.empty() ? number : std::nullopt;
}

}  // namespace hlod
