// Helpers for reading the URLs, credential files and object headers of a remote cache.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hlod::cache::remote {

/// Reads a file of keys or tokens, and drops any byte order mark. An error names `setting` and not
/// the path, in case the user gave the secret itself as the path.
std::string read_setting(std::string_view setting, const std::string& path);

std::string_view trimmed(std::string_view text);

/// Removes the text up to the first `separator`, or all of it, from `text`, and returns it.
std::string_view take_until(std::string_view& text, char separator);

/// Whether all of `text` is ASCII letters, digits and `others`.
bool is_made_of(std::string_view text, std::string_view others);

}  // namespace hlod::cache::remote
