#include "cache/remote/text.h"

#include <filesystem>

#include "cache/remote/remote_error.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::cache::remote {

std::string read_setting(std::string_view setting, const std::string& path) {
  constexpr size_t kMostBytes = 4 << 20;
  const auto unreadable = [&](std::string_view reason) {
    return RemoteError(RemoteError::permanent, "cannot read the file that {} names: {}", setting,
                       reason);
  };
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw unreadable(error.message());
  if (size > kMostBytes) throw unreadable("it is over 4 MiB");
  try {
    const std::string text = read_file(path);
    if (text.find('\0') != std::string::npos) throw unreadable("it is not UTF-8 text");
    return std::string(without_byte_order_mark(text));
  } catch (const Error& failure) {
    throw unreadable(failure.what());  // The path exists, so it is no secret.
  }
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

bool is_made_of(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           others.find(c) != std::string_view::npos;
  });
}

}  // namespace hlod::cache::remote
