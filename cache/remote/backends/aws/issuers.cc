#include "cache/remote/backends/aws/issuers.h"

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "cache/remote/text.h"
#include "support/environment.h"
#include "support/process/capture.h"
#include "support/process/program.h"
#include "support/process/shell_words.h"
#include "support/text.h"

namespace hlod::cache::remote {
namespace {

using Json = nlohmann::json;

/// This is all that a machine outside the cloud loses, once in a while.
constexpr std::chrono::seconds kMetadataTimeout{1};

/// Reads a time such as 2030-01-02T03:04:05.678Z, or with +01:00 at its end.
AwsCredentials::Time parse_expiry(const std::string& text) {
  if (text.empty()) return AwsCredentials::Time::max();
  std::tm time{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%T", &time);
  if (rest) rest += std::strspn(rest, ".0123456789");
  if (rest && *rest) rest = ::strptime(rest, "%z", &time);
  if (!rest || *rest) throw RemoteError(RemoteError::permanent, "its Expiration is not a time");
  const long offset = time.tm_gmtoff;
  constexpr time_t kYear2200 = 7'258'118'400;  // The clock counts nanoseconds, and ends soon after.
  return std::chrono::system_clock::from_time_t(
      std::clamp<time_t>(::timegm(&time) - offset, 0, kYear2200));
}

/// `field` gives the text that an answer has under a name. Sources differ in what they call the
/// token.
AwsCredentials credentials_from(const auto& field, const char* token) {
  return AwsCredentials{field("AccessKeyId"), field("SecretAccessKey"), field(token),
                        parse_expiry(field("Expiration"))}
      .checked();
}

/// The parser's own message would quote the secrets.
AwsCredentials credentials_in_json(std::string_view text, const char* token) {
  const Json answer = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!answer.is_object() || answer.value("Version", Json(1)) != 1) {
    throw RemoteError(RemoteError::permanent, "its answer is not a JSON object of version 1");
  }
  const auto field = [&](const char* name) {
    const Json value = answer.value(name, Json());
    return value.is_string() ? value.get<std::string>() : "";
  };
  return credentials_from(field, token);
}

std::string body_of(HttpResponse response) {
  if (response.succeeded()) return std::move(response.body);
  const std::string_view code = response.word_in("Code");
  throw response.error(code.empty() ? "" : fmt::format(" ({})", code));
}

/// The token proves who the caller is, so this request is not signed.
AwsCredentials from_web_identity(const AwsProfile& profile, const std::string& token_file,
                                 std::chrono::seconds timeout, HttpClient& http,
                                 Progress& progress) {
  const auto setting = [&](const char* variable, const std::string& name) {
    return profile.is_named() ? profile.get(name) : profile.get(variable, name);
  };
  const std::string role = setting("AWS_ROLE_ARN", "role_arn");
  const std::string session = setting("AWS_ROLE_SESSION_NAME", "role_session_name");
  if (role.empty()) throw RemoteError(RemoteError::permanent, "it needs AWS_ROLE_ARN or role_arn");
  const std::string form = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}"
      "&WebIdentityToken={}",
      escaped_path(role), escaped_path(session.empty() ? "hlod" : session),
      escaped_path(trimmed(read_setting("its token file", token_file))));
  const HttpResponse answer{
      .body = body_of(http.send(
          {.url = profile.sts_endpoint + "/", .form = form, .ca = profile.ca, .timeout = timeout},
          progress))};
  return credentials_from([&](const char* name) { return std::string(answer.text_in(name)); },
                          "SessionToken");
}

AwsCredentials from_process(const std::string& line, std::chrono::seconds timeout) try {
  const std::vector<std::string> words = split_shell_words(line);
  const std::string program = find_on_path(words.empty() ? "" : words[0]);
  const Captured run =
      capture({.program = program, .arguments = words}, timeout, Streams::output_only);
  if (run.status != 0)
    throw RemoteError(RemoteError::transient, "it {}", describe_exit(run.status));
  return credentials_in_json(run.log, "SessionToken");
} catch (const Error&) {  // Its message would quote the line, which may hold a secret.
  throw RemoteError(RemoteError::permanent, "its program is not found, or a quote is open");
}

/// This serves ECS, and EKS Pod Identity.
AwsCredentials from_container(const std::string& url, const AwsProfile& profile,
                              std::chrono::seconds timeout, HttpClient& http, Progress& progress) {
  constexpr std::array kAgents = {"http://169.254.170.2/", "http://169.254.170.23/",
                                  "http://[fd00:ec2::23]/"};
  const bool is_agent =
      std::ranges::any_of(kAgents, [&](auto* agent) { return url.starts_with(agent); });
  HttpRequest request{.url = url, .ca = profile.ca, .is_link_local = is_agent, .timeout = timeout};
  const std::string file = environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token(trimmed(file.empty()
                                      ? environment_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")
                                      : read_setting("its token file", file)));
  if (token.find_first_of("\r\n") != token.npos) {
    throw RemoteError(RemoteError::permanent, "its token holds a line break");
  }
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  return credentials_in_json(body_of(http.send(request, progress)), "Token");
}

std::string metadata_address(const AwsProfile& profile) {
  std::string address =
      profile.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
  while (address.ends_with('/')) address.pop_back();
  if (!address.empty()) return address;
  const std::string mode =
      profile.get("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "ec2_metadata_service_endpoint_mode");
  return lower_case(mode) == "ipv6" ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
}

/// Speaks version 2 of the instance metadata service, in which a session's token comes first.
AwsCredentials from_instance(const AwsProfile& profile, HttpClient& http, Progress& progress) {
  const auto ask = [&](const std::string& path, std::string header, bool puts = false) {
    return http.send({.url = metadata_address(profile) + "/latest/" + path,
                      .upload = puts ? std::optional<std::string_view>("") : std::nullopt,
                      .headers = {std::move(header)},
                      .is_link_local = true,
                      .timeout = kMetadataTimeout},
                     progress);
  };
  HttpResponse session;
  try {
    session = ask("api/token", "x-aws-ec2-metadata-token-ttl-seconds: 60", /*puts=*/true);
  } catch (const RemoteError& error) {
    if (error.kind() != RemoteError::transient) throw;
    return {};
  }
  // Other clouds have their own service at this address.
  if (!session.succeeded() && !session.error("").is_retryable()) return {};
  const std::string token =
      "x-aws-ec2-metadata-token: " + fit_for_header("its token", body_of(std::move(session)));

  const std::string roles = "meta-data/iam/security-credentials/";
  HttpResponse role = ask(roles, token);
  if (role.status == 404) return {};
  const std::string name = escaped_path(trimmed(body_of(std::move(role))));
  return credentials_in_json(body_of(ask(roles + name, token)), "Token");
}

AwsCredentials naming_errors(std::string_view source, const auto& issue) try {
  return issue();
} catch (const RemoteError& error) {
  throw RemoteError(error.kind(), "no AWS credentials from {}: {}", source, error.what());
}

}  // namespace

AwsCredentials issue_credentials(const AwsProfile& profile, std::chrono::seconds timeout,
                                 HttpClient& http, Progress& progress) {
  const std::string token_file =
      profile.is_named() ? profile.get("web_identity_token_file")
                         : profile.get("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
  if (!token_file.empty()) {
    return naming_errors("the web identity", [&] {
      return from_web_identity(profile, token_file, timeout, http, progress);
    });
  }
  // Going on to the machine's own role would act as somebody else than the user has asked for.
  for (const char* way : {"role_arn", "sso_session", "sso_start_url"}) {
    if (profile.get(way).empty()) continue;
    throw RemoteError(RemoteError::permanent,
                      "the AWS profile uses {}: name another, whose credential_process is `aws "
                      "configure export-credentials --profile NAME`",
                      way);
  }
  if (const std::string line = profile.get("credential_process"); !line.empty()) {
    return naming_errors("credential_process", [&] { return from_process(line, timeout); });
  }
  const std::string path = environment_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const std::string url = path.empty() ? environment_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                       : "http://169.254.170.2" + path;
  if (!url.empty()) {
    return naming_errors("the container's agent",
                         [&] { return from_container(url, profile, timeout, http, progress); });
  }
  if (lower_case(environment_variable("AWS_EC2_METADATA_DISABLED")) == "true") return {};
  return naming_errors("the instance's role",
                       [&] { return from_instance(profile, http, progress); });
}

}  // namespace hlod::cache::remote
