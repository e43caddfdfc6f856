#pragma once

// The tokens of MLIR text, and errors that point at a line and column.

#include <cstdint>
#include <string_view>
#include <utility>

#include "compiler/read/mlir/operation.h"
#include "support/error.h"

namespace hlod::mlir::text {

template <class... Args>
[[noreturn]] void refuse_at(Place place, fmt::format_string<Args...> message, Args&&... args) {
  refuse("{}: {}", to_string(place), fmt::format(message, std::forward<Args>(args)...));
}

/// A number as it is written. Its value depends on a type, which may come later in the text.
struct Numeral {
  std::string_view text;    ///< All of it, for messages.
  std::string_view digits;  ///< What follows the sign and any "0x".
  bool is_negative = false;
  bool is_hex = false;
  bool is_integer = true;
  Place place;
};

/// A cursor in MLIR text. What a token is depends on where it stands ("0xf32" is a number or a
/// shape), so the parser asks for what it expects. Each request first skips blanks and comments.
/// A scanner is cheap to copy, which is how the parser looks ahead.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// Returns the next character, or 0 at the end.
  char peek() {
    if (const char c = peek_adjacent(); c > ' ' && c != '/') return c;
    skip_blanks();
    return peek_adjacent();
  }
  /// Like peek(), but skips nothing.
  char peek_adjacent() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  /// Returns the text from the next token on.
  std::string_view rest() {
    peek();
    return text_.substr(at_);
  }
  bool at_end() { return rest().empty(); }
  bool at_digit() { return peek() >= '0' && peek() <= '9'; }
  bool at_keyword();

  bool eat(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }
  /// Eats punctuation, or a keyword if it is not just the start of a longer one.
  bool eat(std::string_view token);
  void expect(char c) {
    if (!eat(c)) expect(std::string_view(&c, 1));
  }
  void expect(std::string_view token);
  /// Moves past `size` bytes of rest(), which must hold no line break.
  void advance(size_t size) { at_ += size; }

  /// Reads a word such as "stablehlo.add". `what` describes it in the error if there is none.
  std::string_view keyword(std::string_view what);
  /// Reads a name that starts with `sigil`, such as "%0" or "#loc2". The result includes the sigil.
  std::string_view prefixed_name(char sigil, std::string_view what);
  Numeral numeral();
  /// Reads a decimal integer, which may be negative.
  int64_t integer();
  /// Returns what stands between double quotes, with its escapes left as they are.
  std::string_view raw_string();
  /// Skips from an opening bracket to the one that closes it, and returns the bytes skipped.
  size_t skip_brackets();

  /// Reads `open`, any number of items with commas between them, and `close`.
  void list(char open, char close, const auto& read_item) {
    expect(open);
    while (!eat(close)) {
      read_item();
      if (eat(close)) return;
      if (!eat(',')) expected(fmt::format("',' or '{}'", close));
    }
  }

  /// Returns how many bytes have been read, without skipping blanks.
  size_t offset() const { return at_; }
  /// Returns the place of the next token.
  Place place() {
    peek();
    return {line_, static_cast<uint32_t>(at_ - line_start_ + 1), static_cast<uint32_t>(at_)};
  }
  /// Refuses the text, saying that `what` should come next and what is there instead.
  [[noreturn]] void expected(std::string_view what);

 private:
  void skip_blanks();
  std::string_view take_while(uint8_t classes);

  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  uint32_t line_ = 1;
};

}  // namespace hlod::mlir::text
