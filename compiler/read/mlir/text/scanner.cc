#include "compiler/read/mlir/text/scanner.h"

#include <algorithm>
#include <array>

#include "compiler/ir/module.h"
#include "support/numbers.h"

namespace hlod::mlir::text {
namespace {

enum CharClass : uint8_t {
  kDigit = 1,
  kHexLetter = 2,
  kLetter = 4,
  kInKeyword = 8,
  kHyphen = 16,
  kSeparator = 32,
};

constexpr auto kClasses = [] {
  std::array<uint8_t, 256> classes{};
  const auto mark = [&](std::string_view members, CharClass with) {
    for (const unsigned char c : members) classes[c] |= with;
  };
  mark("0123456789", kDigit);
  mark("abcdefABCDEF", kHexLetter);
  mark("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_", kLetter);
  mark("$.", kInKeyword);
  mark("-", kHyphen);
  mark(" ,+", kSeparator);
  return classes;
}();

constexpr uint8_t kKeyword = kDigit | kLetter | kInKeyword;

bool is(char c, uint8_t classes) { return (kClasses[static_cast<uint8_t>(c)] & classes) != 0; }

}  // namespace

std::string_view Scanner::take_while(uint8_t classes) {
  const size_t start = at_;
  size_t end = start;
  while (end < text_.size() && is(text_[end], classes)) ++end;
  at_ = end;
  return text_.substr(start, end - start);
}

void Scanner::skip_blanks() {
  while (true) {
    const char c = peek_adjacent();
    if (c == ' ' || c == '\t') {
      ++at_;
    } else if (c == '\n' || c == '\r') {
      at_ += text_.substr(at_).starts_with("\r\n") ? 2 : 1;
      line_start_ = at_;
      ++line_;
    } else if (c == '/' && text_.substr(at_).starts_with("//")) {
      while (at_ < text_.size() && text_[at_] != '\n' && text_[at_] != '\r') ++at_;
    } else {
      return;
    }
  }
}

bool Scanner::at_keyword() { return is(peek(), kLetter); }

bool Scanner::eat(std::string_view token) {
  if (peek() != token.front() || !text_.substr(at_).starts_with(token)) return false;
  const size_t end = at_ + token.size();
  if (is(token.front(), kLetter) && end < text_.size() && is(text_[end], kKeyword)) return false;
  at_ = end;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!eat(token)) expected(hlo::in_quotes(token));
}

std::string_view Scanner::keyword(std::string_view what) {
  if (!at_keyword()) expected(what);
  return take_while(kKeyword);
}

std::string_view Scanner::prefixed_name(char sigil, std::string_view what) {
  if (!eat(sigil)) expected(what);
  const size_t start = at_ - 1;
  if (take_while(kKeyword | kHyphen).empty()) {
    at_ = start;
    expected(what);
  }
  return text_.substr(start, at_ - start);
}

Numeral Scanner::numeral() {
  Numeral numeral{.place = place()};
  const size_t start = at_;
  numeral.is_negative = eat('-');
  if (!at_digit()) expected("a number");
  numeral.is_hex = text_.substr(at_).starts_with("0x");
  if (numeral.is_hex) at_ += 2;
  const size_t first_digit = at_;
  take_while(numeral.is_hex ? kDigit | kHexLetter : kDigit);
  if (!numeral.is_hex && peek_adjacent() == '.') {
    numeral.is_integer = false;
    ++at_;
    take_while(kDigit);
  }
  if (peek_adjacent() == 'e' || peek_adjacent() == 'E') {
    numeral.is_integer = false;
    ++at_;
    if (peek_adjacent() == '+' || peek_adjacent() == '-') ++at_;
    take_while(kDigit);
  }
  numeral.digits = text_.substr(first_digit, at_ - first_digit);
  numeral.text = text_.substr(start, at_ - start);
  return numeral;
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

std::string_view Scanner::raw_string() {
  const Place start = place();
  if (!eat('"')) expected("a string");
  // A constant in hexadecimal is a string of up to a gigabyte, so this searches with memchr.
  for (size_t end = text_.find('"', at_); end != text_.npos; end = text_.find('"', end + 1)) {
    const size_t backslashes = end - 1 - text_.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 1) continue;
    const std::string_view content = text_.substr(at_, end - at_);
    if (content.find('\n') != content.npos) break;
    at_ = end + 1;
    return content;
  }
  refuse_at(start, "this string has no closing quote on its line. Is the text cut off?");
}

size_t Scanner::skip_brackets() {
  const Place start = place();
  size_t depth = 0;
  do {
    if (at_end()) {
      refuse_at(start, "this '{}' is never closed. Is the text cut off?", text_[start.offset]);
    }
    const char c = peek();
    if (c == '"') {
      raw_string();
    } else if (is(c, kKeyword | kSeparator)) {
      take_while(kKeyword | kSeparator);
    } else if (!eat("->") && !eat(">=") && !eat("<=")) {
      depth += c == '<' || c == '(' || c == '[' || c == '{';
      depth -= c == '>' || c == ')' || c == ']' || c == '}';
      ++at_;
    }
  } while (depth > 0);
  return at_ - start.offset;
}

void Scanner::expected(std::string_view what) {
  if (at_end()) refuse_at(place(), "expected {}, but the text ends. Is it cut off?", what);
  const std::string_view next = text_.substr(at_, 24);
  refuse_at(place(), "expected {}, but found {}", what,
            hlo::in_quotes(next.substr(0, next.find_first_of("\r\n"))));
}

}  // namespace hlod::mlir::text
