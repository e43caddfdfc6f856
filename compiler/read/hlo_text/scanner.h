// The tokens of HLO text, and errors that give the line.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/abi/array_type.h"

namespace hlod::hlo {

/// A cursor in HLO text. What a token is depends on where it stands ("1x2", "b01f", "add.1"), so
/// the parser asks for what it expects. Each request first skips spaces and comments.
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
  bool at_end() { return peek() == '\0' && at_ == text_.size(); }
  bool at_integer();
  size_t bytes_left() const { return text_.size() - at_; }

  bool eat(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }
  bool eat(std::string_view text);
  /// Eats `word` unless it is just the start of a longer name.
  bool eat_keyword(std::string_view word);
  void expect(char c);

  /// Reads a name, opcode or number, and drops any leading '%'. `what` describes it in the error if
  /// there is none.
  std::string_view name(std::string_view what);
  /// Reads the longest run of letters and digits, which may be empty.
  std::string_view alphanumerics();
  int64_t integer();
  /// Reads the text of one element, such as "-1.5e+3", "inf" or "true".
  std::string_view numeral();
  /// Returns what stands between quotes, with its escapes left as they are.
  std::string_view string(char quote = '"');
  /// Reads a list such as "{1,2,3}".
  Ints integer_list();

  /// Reads items, separated by commas, up to and including `close`.
  template <class ReadItem>
  void items_until(char close, ReadItem read_item) {
    while (!eat(close)) {
      read_item();
      if (!eat(',')) return expect(close);
    }
  }

  /// Skips everything up to and including the bracket that closes one already eaten.
  void skip_to_closing_bracket();
  /// Skips an attribute's value, whatever its syntax, and gives its text.
  std::string_view skip_value();

  /// Returns the line of the next token.
  int line();
  /// Refuses the text, saying that `what` should come next and what is there instead.
  [[noreturn]] void expected(std::string_view what);

 private:
  void skip_blanks();
  std::string_view take_while(uint8_t classes);

  std::string_view text_;
  size_t at_ = 0;
  size_t counted_to_ = 0;  ///< Lines have been counted up to this position.
  int line_ = 1;
};

}  // namespace hlod::hlo
