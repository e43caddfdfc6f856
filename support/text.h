// Helpers for text that people read and write: escaping, plurals and sizes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hlod {

/// Replaces each byte that is not part of a UTF-8 character with `\xNN`. Messages quote their
/// users' input, and strings in protobuf and JSON must be valid UTF-8.
std::string as_utf8(std::string_view bytes);

/// Like as_utf8, but also escapes control characters, except those in `kept`. Quoted input then
/// cannot send commands to a terminal, or forge a line in a log.
std::string escape_controls(std::string_view text, std::string_view kept = {});

/// Removes the UTF-8 byte order mark that some editors put at the start of a file.
std::string_view without_byte_order_mark(std::string_view text);

/// Converts the ASCII letters of `text` to lower case.
std::string lower_case(std::string_view text);

/// Returns "1 argument" or "2 arguments". `plural` is for a noun that does not just add an "s".
std::string count_of(int64_t count, std::string_view noun, std::string_view plural = {});

/// Formats a size for people, such as "24 B" or "1.5 MiB".
std::string size_text(double bytes);

/// Parses a size such as "4096", "512M", "1.5 GiB" or "10GB". Units are powers of 1024, however
/// they are spelled. Anything else is a usage error.
int64_t parse_byte_size(std::string_view text);

}  // namespace hlod
