#include "support/process/shell_words.h"

#include <optional>
#include <utility>

#include "support/error.h"

namespace hlod {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

}  // namespace

std::vector<std::string> split_shell_words(std::string_view line) {
  if (is_among('\0', line)) fail(Fault::usage, "an argument cannot hold a NUL byte");
  std::vector<std::string> words;
  bool in_word = false;
  const auto word = [&]() -> std::string& {
    return std::exchange(in_word, true) ? words.back() : words.emplace_back();
  };
  std::optional<size_t> open_quote;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const char quote = open_quote ? line[*open_quote] : '\0';
    const std::string_view next = line.substr(i + 1, 2);
    const bool escapes =
        c == '\\' && !next.empty() && (!quote || (quote == '"' && is_among(next[0], "$`\"\\\n")));
    if (escapes && (next[0] == '\n' || next == "\r\n")) {
      i = line.find('\n', i);
    } else if (escapes) {
      word() += line[++i];
    } else if (c == quote) {
      open_quote.reset();
    } else if (!quote && is_among(c, "'\"")) {
      open_quote = i;
      word();
    } else if (!quote && is_among(c, " \t\r\n")) {
      in_word = false;
    } else {
      word() += c;
    }
  }
  if (open_quote) fail(Fault::usage, "a quote is not closed: {:.60}", line.substr(*open_quote));
  return words;
}

}  // namespace hlod
