#include "cache/remote/backends/aws/profile.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "cache/remote/text.h"
#include "support/environment.h"
#include "support/text.h"

namespace hlod::cache::remote {
namespace {

using Section = std::map<std::string, std::string>;
using Sections = std::map<std::string, Section>;

std::string first_of(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find_if(choices, [](auto& choice) { return !choice.empty(); });
  return found == choices.end() ? "" : *found;
}

std::string home() {
  if (std::string folder = environment_variable("HOME"); !folder.empty()) return folder;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  return found ? found->pw_dir : "";
}

/// A comment starts a line, or follows a blank.
std::string_view without_comment(std::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    const bool after_blank = i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t';
    if (after_blank && (line[i] == '#' || line[i] == ';')) return line.substr(0, i);
  }
  return line;
}

/// Parses AWS's dialect of INI. A line indented under "s3 =" gets a name such as "s3.endpoint_url".
Sections parse_sections(std::string_view text, const std::string& path) {
  Sections sections;
  Section* section = nullptr;
  std::string group;
  size_t group_indent = 0;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = without_comment(take_until(text, '\n'));
    const std::string_view line = trimmed(whole);
    if (line.empty()) continue;
    const size_t indent = line.data() - whole.data();
    if (indent <= group_indent) group.clear();

    const size_t equals = line.find_first_of("=:");
    if (line.starts_with('[') && line.ends_with(']')) {
      section = &sections[std::string(trimmed(line.substr(1, line.size() - 2)))];
    } else if (section && equals != std::string_view::npos) {
      const std::string name = group + lower_case(trimmed(line.substr(0, equals)));
      const std::string& value = (*section)[name] = trimmed(line.substr(equals + 1));
      if (value.empty() && group.empty()) {
        group = name + ".";
        group_indent = indent;
      }
    } else {
      throw RemoteError(RemoteError::permanent,
                        "{}:{}: expected [profile], or name = value under one", path, number);
    }
  }
  return sections;
}

Sections read_sections(const char* variable, const char* usual_path) {
  std::string path = first_of({environment_variable(variable), usual_path});
  if (path.starts_with("~/")) path.replace(0, 1, home());
  if (!path.starts_with('/'))
    throw RemoteError(RemoteError::permanent, "{} is not absolute", variable);
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return {};
  return parse_sections(read_setting(variable, path), path);
}

/// Merges the profile's settings from both files, and those of its "services" section.
Section read_profile(const Settings& settings) {
  const std::string name = first_of({settings.profile, environment_variable("AWS_PROFILE"),
                                     environment_variable("AWS_DEFAULT_PROFILE"), "default"});
  Sections credentials = read_sections("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  Sections config = read_sections("AWS_CONFIG_FILE", "~/.aws/config");
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name)) {
    throw RemoteError(RemoteError::permanent,
                      "the AWS profile \"{}\" is in neither of the AWS files", name);
  }
  Section profile = std::move(credentials[name]);
  profile.merge(config["profile " + name]);
  if (name == "default") profile.merge(config["default"]);
  profile.merge(config["services " + profile["services"]]);
  return profile;
}

std::string checked_endpoint(std::string_view service, const std::string& url) {
  if (url.empty()) return "";
  try {
    const Settings server = Settings::parse(url);
    if (server.scheme.starts_with("http") && server.user.empty()) return server.address();
  } catch (const RemoteError&) {  // NOLINT(bugprone-empty-catch): its advice is for a remote's URL.
  }
  throw RemoteError(RemoteError::permanent,
                    "the {} endpoint must be http://HOST[:PORT] or https://HOST[:PORT]", service);
}

}  // namespace

AwsProfile::AwsProfile(const Settings& settings)
    : values_(read_profile(settings)), is_named_(!settings.profile.empty()) {
  ca = first_of({settings.ca, get("AWS_CA_BUNDLE", "ca_bundle")});
  if (settings.scheme == "gs") {
    region = "auto";
    s3_endpoint =
        checked_endpoint("S3", first_of({settings.endpoint, "https://storage.googleapis.com"}));
    return;
  }
  region = first_of({settings.region, environment_variable("AWS_REGION"),
                     get("AWS_DEFAULT_REGION", "region"), "us-east-1"});
  if (!is_made_of(region, "-_")) {
    throw RemoteError(RemoteError::permanent, "the AWS region must be a name such as us-east-1");
  }
  const auto endpoint = [&](const char* variable, const std::string& service) {
    return first_of({environment_variable(variable), environment_variable("AWS_ENDPOINT_URL"),
                     get(service + ".endpoint_url"), get("endpoint_url")});
  };
  s3_endpoint =
      checked_endpoint("S3", first_of({settings.endpoint, endpoint("AWS_ENDPOINT_URL_S3", "s3")}));
  sts_endpoint = checked_endpoint("STS", first_of({endpoint("AWS_ENDPOINT_URL_STS", "sts"),
                                                   "https://" + amazon_host("sts", region)}));
}

std::string AwsProfile::get(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

std::string AwsProfile::get(const char* variable, const std::string& name) const {
  return first_of({environment_variable(variable), get(name)});
}

std::string amazon_host(std::string_view service, std::string_view region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace hlod::cache::remote
