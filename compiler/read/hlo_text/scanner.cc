#include "compiler/read/hlo_text/scanner.h"

#include <algorithm>
#include <array>

#include "compiler/ir/module.h"
#include "support/error.h"
#include "support/numbers.h"

namespace hlod::hlo {
namespace {

enum CharClass : uint8_t { kBlank = 1, kDigit = 2, kLetter = 4, kInName = 8, kInNumeral = 16 };

constexpr auto kClasses = [] {
  std::array<uint8_t, 256> classes{};
  const auto mark = [&](std::string_view members, CharClass with) {
    for (const unsigned char c : members) classes[c] |= with;
  };
  mark(" \t\r\n\f\v", kBlank);
  mark("0123456789", kDigit);
  mark("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", kLetter);
  mark("_.-", kInName);
  mark("+.-", kInNumeral);
  return classes;
}();

constexpr uint8_t kName = kDigit | kLetter | kInName;

bool is(char c, uint8_t classes) { return (kClasses[static_cast<uint8_t>(c)] & classes) != 0; }
bool opens(char c) { return c == '(' || c == '[' || c == '{'; }
bool closes(char c) { return c == ')' || c == ']' || c == '}'; }

}  // namespace

std::string_view Scanner::take_while(uint8_t classes) {
  const size_t start = at_;
  while (is(peek_adjacent(), classes)) ++at_;
  return text_.substr(start, at_ - start);
}

void Scanner::skip_blanks() {
  for (take_while(kBlank); peek_adjacent() == '/'; take_while(kBlank)) {
    const std::string_view rest = text_.substr(at_);
    if (rest.starts_with("//")) {
      at_ += std::min(rest.find_first_of("\r\n"), rest.size());
    } else if (rest.starts_with("/*")) {
      const size_t end = rest.find("*/", 2);
      if (end == std::string_view::npos) refuse("a /* comment is never closed");
      at_ += end + 2;
    } else {
      return;
    }
  }
}

bool Scanner::at_integer() { return is(peek(), kDigit) || peek() == '-'; }

bool Scanner::eat(std::string_view text) {
  if (peek() != text.front() || !text_.substr(at_).starts_with(text)) return false;
  at_ += text.size();
  return true;
}

bool Scanner::eat_keyword(std::string_view word) {
  if (!eat(word)) return false;
  if (!is(peek_adjacent(), kName)) return true;
  at_ -= word.size();
  return false;
}

void Scanner::expect(char c) {
  if (!eat(c)) expected(in_quotes({&c, 1}));
}

std::string_view Scanner::name(std::string_view what) {
  eat('%');
  const std::string_view word = take_while(kName);
  if (word.empty()) expected(what);
  return word;
}

std::string_view Scanner::alphanumerics() {
  peek();
  return take_while(kDigit | kLetter);
}

int64_t Scanner::integer() {
  peek();
  const size_t start = at_;
  eat('-');
  const bool has_digits = !take_while(kDigit).empty();
  if (const auto value = parse_number<int64_t>(text_.substr(start, at_ - start))) return *value;
  at_ = start;
  expected(has_digits ? "an integer that fits in 64 bits" : "an integer");
}

std::string_view Scanner::numeral() {
  peek();
  const std::string_view word = take_while(kDigit | kLetter | kInNumeral);
  if (word.empty()) expected("a number");
  return word;
}

std::string_view Scanner::string(char quote) {
  expect(quote);
  const size_t start = at_;
  for (; at_ < text_.size(); ++at_) {
    if (text_[at_] == quote) return text_.substr(start, at_++ - start);
    if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
  }
  expected("the end of a string");
}

Ints Scanner::integer_list() {
  Ints values;
  expect('{');
  items_until('}', [&] { values.push_back(integer()); });
  return values;
}

void Scanner::skip_to_closing_bracket() {
  for (size_t depth = 1; depth > 0;) {
    if (at_end()) expected("a closing bracket");
    if (const char c = peek(); c == '"') {
      string();
    } else {
      depth += opens(c) - closes(c);
      ++at_;
    }
  }
}

std::string_view Scanner::skip_value() {
  peek();
  const size_t start = at_;
  // Blanks end a value, unless braces follow them, as in "f32[2] {1, 2}".
  do {
    for (char c = peek(); c != '\0' && c != ',' && !closes(c) && !is(c, kBlank);
         c = peek_adjacent()) {
      if (c == '"') {
        string();
      } else {
        ++at_;
        if (opens(c)) skip_to_closing_bracket();
      }
    }
  } while (peek() == '{');
  return text_.substr(start, at_ - start);
}

int Scanner::line() {
  peek();
  for (; counted_to_ < at_; ++counted_to_) {
    const char c = text_[counted_to_];
    line_ += c == '\n' || (c == '\r' && !text_.substr(counted_to_).starts_with("\r\n"));
  }
  return line_;
}

void Scanner::expected(std::string_view what) {
  if (at_end()) refuse("expected {}, but the text ends at line {}. Is it cut off?", what, line());
  const std::string_view next = text_.substr(at_, 24);
  refuse("expected {} at line {}, but found {}", what, line(),
         in_quotes(next.substr(0, next.find_first_of("\r\n"))));
}

}  // namespace hlod::hlo
