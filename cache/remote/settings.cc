#include "cache/remote/settings.h"

#include <array>

#include "cache/remote/text.h"
#include "support/numbers.h"
#include "support/text.h"

namespace hlod::cache::remote {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view kUnreserved = "-._~/";

template <class... Args>
[[noreturn]] void wrong(fmt::format_string<Args...> message, Args&&... args) {
  throw RemoteError(RemoteError::permanent, message, std::forward<Args>(args)...);
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      const std::optional<uint8_t> escaped = parse_number<uint8_t>(digits, 16);
      if (!escaped || digits.size() != 2) wrong("a % in the URL must be written %25");
      byte = *escaped;
      i += 2;
    }
    if (byte < ' ' || byte == 0x7f) wrong("the URL holds a control character");
    plain += static_cast<char>(byte);
  }
  return plain;
}

bool is_host_and_port(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const size_t end = bracketed ? text.find(']') : std::min(text.find(':'), text.size());
  if (end == 0 || end == npos) return false;
  if (!is_made_of(text.substr(0, end), bracketed ? "[:." : "-._")) return false;
  const std::string_view port = text.substr(end + (bracketed ? 1 : 0));
  return port.empty() || (port[0] == ':' && parse_number<uint16_t>(port.substr(1)));
}

using Name = std::string_view;

std::string absolute(Name name, std::string path) {
  if (!path.starts_with('/')) wrong("{} takes an absolute path", name);
  return path;
}

Clock::duration duration(Name name, std::string_view text) {
  const double seconds = parse_number<double>(text).value_or(0);
  if (!(seconds > 0 && seconds <= 3600)) wrong("{} takes seconds, above 0 and up to 3600", name);
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

bool means_read_only(std::string_view mode) {
  if (mode != "read-only" && mode != "read-write") wrong("mode is read-only or read-write");
  return mode == "read-only";
}

struct Option {
  Name name;
  std::string_view schemes;  // Empty for all.
  void (*set)(Settings&, Name, const std::string& value);

  bool suits(const Settings& settings) const {
    return schemes.empty() || schemes.find(settings.scheme) != npos;
  }
};

constexpr auto kOptions = std::to_array<Option>({
    {"mode", "", [](auto& s, Name, auto& v) { s.read_only = means_read_only(v); }},
    {"timeout", "", [](auto& s, Name n, auto& v) { s.timeout = duration(n, v); }},
    {"flush-timeout", "", [](auto& s, Name n, auto& v) { s.flush_timeout = duration(n, v); }},
    {"sign-key", "", [](auto& s, Name n, auto& v) { s.sign_key = absolute(n, v); }},
    {"trust", "", [](auto& s, Name n, auto& v) { s.trust.push_back(absolute(n, v)); }},
    {"ca", "https s3 gs", [](auto& s, Name n, auto& v) { s.ca = absolute(n, v); }},
    {"token", "http https", [](auto& s, Name, auto& v) { s.token = v; }},
    {"token-file", "http https", [](auto& s, Name n, auto& v) { s.token_file = absolute(n, v); }},
    {"endpoint", "s3 gs", [](auto& s, Name, auto& v) { s.endpoint = v; }},
    {"region", "s3", [](auto& s, Name, auto& v) { s.region = v; }},
    {"profile", "s3 gs", [](auto& s, Name, auto& v) { s.profile = v; }},
});

/// An unknown option must be an error. Otherwise a mistyped `trust` would let unsigned entries run.
void parse_options(Settings& settings, std::string_view query) {
  for (int place = 1; !query.empty(); ++place) {
    std::string_view value = take_until(query, '&');
    if (value.empty()) continue;
    const Name name = take_until(value, '=');
    const auto* option = std::ranges::find(kOptions, name, &Option::name);
    if (option == kOptions.end() || !option->suits(settings)) {
      std::string known;
      for (const Option& other : kOptions) {
        if (other.suits(settings)) known += fmt::format(" {}=", other.name);
      }
      wrong("option {} of the URL is unknown; {}:// takes{}", place, settings.scheme, known);
    }
    if (value.empty()) wrong("{} needs a value", name);
    if (value.find('?') != npos) wrong("options are joined by &; a ? in one must be written %3F");
    option->set(settings, name, unescaped(value));
  }
}

void parse_authority(Settings& settings, std::string_view authority) {
  if (settings.scheme == "file") {
    if (!authority.empty() && authority != "localhost") {
      wrong("a folder is written file:///absolute/path, with three slashes");
    }
  } else if (settings.is_bucket()) {
    if (authority.empty() || !is_made_of(authority, "-._")) {
      wrong("{}:// takes only a bucket's name and a prefix; a server goes in ?endpoint=",
            settings.scheme);
    }
    settings.host = authority;
  } else {
    if (const size_t at = authority.rfind('@'); at != npos) {
      settings.user = unescaped(authority.substr(0, at));
      authority.remove_prefix(at + 1);
    }
    if (!is_host_and_port(authority)) wrong("the URL has no valid host or host:port");
    settings.host = authority;
  }
}

}  // namespace

Settings Settings::parse(std::string_view url) {
  url = trimmed(url);
  Settings settings{.scheme = lower_case(take_until(url, ':'))};
  constexpr std::array<std::string_view, 5> schemes = {"s3", "gs", "http", "https", "file"};
  if (std::ranges::count(schemes, settings.scheme) == 0 || !url.starts_with("//")) {
    wrong("the URL must start with s3://, gs://, http://, https:// or file://");
  }
  url.remove_prefix(2);

  // A password with an unescaped /, ? or # would be mistaken for a host and path, and then logged.
  const bool is_folder = settings.scheme == "file";
  if (url.find('#') != npos) wrong("a # in the URL must be written %23");
  if (!is_folder && url.find('@', url.find_first_of("/?")) != npos) {
    wrong("a / or ? in a password, and an @ after the host, must be written %2F, %3F and %40");
  }
  std::string_view path = take_until(url, '?');
  parse_authority(settings, take_until(path, '/'));
  // So would a token whose option lacks the question mark.
  if (path.find_first_of(is_folder ? "&=;" : "&=; ") != npos) {
    wrong("options follow a ?; in a path, &, =, ; and space are written %26, %3D, %3B and %20");
  }
  while (!path.empty()) {
    const std::string step = unescaped(take_until(path, '/'));
    if (!is_folder && (step == "." || step == "..")) wrong("the path has a step of . or ..");
    if (!step.empty()) settings.path += "/" + step;
  }
  if (is_folder && settings.path.empty()) wrong("the URL names no folder");

  parse_options(settings, url);
  // Unsigned uploads would replace signed entries with ones that nobody accepts.
  if (!settings.trust.empty() && settings.sign_key.empty()) settings.read_only = true;
  return settings;
}

std::string escaped_path(std::string_view path) {
  std::string text;
  for (const char& byte : path) {
    const bool plain = is_made_of({&byte, 1}, kUnreserved);
    text += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  }
  return text;
}

std::string Settings::address() const {
  return fmt::format("{}://{}{}", scheme, host, escaped_path(path));
}

std::string harmless_start(std::string_view url) {
  url = trimmed(url);
  size_t end = 0;
  if (const size_t slashes = url.find("://");
      slashes <= 8 && is_made_of(url.substr(0, slashes), "+")) {
    end = slashes + 3;
  } else if (!url.starts_with('/')) {
    return "...";
  }
  if (url.find('@') == npos) {
    const size_t path = std::min(url.find_first_of("/?", end), url.size());
    if (path == end || is_host_and_port(url.substr(end, path - end))) {
      end = path;
      while (end < url.size() && is_made_of(url.substr(end, 1), kUnreserved)) ++end;
    }
  }
  return fmt::format("{}{}", url.substr(0, end), end < url.size() ? "..." : "");
}

}  // namespace hlod::cache::remote
