// Stores objects in an S3 bucket. It follows no redirects, because they would be sent the session
// token.
#include "cache/remote/backends/aws.h"
#include "cache/remote/backends/backend.h"
#include "cache/remote/backends/http_client.h"
#include "cache/remote/text.h"
#include "support/sha256.h"

namespace hlod::cache::remote {
namespace {

/// Returns the one word inside an element of S3's error document, or "". The rest of the document
/// may quote credentials.
std::string_view word_in(const HttpResponse& response, std::string_view tag) {
  const size_t start = response.body.find(tag);
  if (start == std::string::npos) return "";
  std::string_view rest = std::string_view(response.body).substr(start + tag.size());
  const std::string_view word = take_until(rest, '<');
  return word.size() <= 40 && is_made_of(word, "-") ? word : "";
}

RemoteError error_of(const HttpResponse& response, const HttpRequest& request) {
  const std::string_view code = word_in(response, "<Code>");
  const std::string_view region = word_in(response, "<Region>");
  std::string detail = code.empty() ? "" : fmt::format(" ({})", code);
  if (code == "AuthorizationHeaderMalformed" && !region.empty()) {
    detail += fmt::format(": try region={}", region);
  } else if (response.status / 100 == 3) {
    detail += ": the bucket is in another region";
  } else if (response.status == 403 && request.user.empty()) {
    detail += ": no AWS credentials were found";
  } else if (code == "AccessDenied") {
    detail += request.upload ? ": allow s3:PutObject, or use mode=read-only"
                             : ": allow s3:GetObject and s3:ListBucket";
  }
  return response.error(detail);
}

class S3Backend : public Backend {
 public:
  using Backend::Backend;

  std::optional<std::string> get(const std::string& name, Progress& progress) override {
    const HttpRequest request = request_for(name, std::nullopt);
    HttpResponse response = http_.send(request, progress);
    if (response.succeeded()) return std::move(response.body);
    if (response.status == 404 && word_in(response, "<Code>") != "NoSuchBucket")
      return std::nullopt;
    throw error_of(response, request);
  }

  void put(const std::string& name, std::string_view object, Progress& progress) override {
    const HttpRequest request = request_for(name, object);
    const HttpResponse response = http_.send(request, progress);
    if (!response.succeeded()) throw error_of(response, request);
  }

 private:
  /// libcurl 7.88 neither sends the hash that S3 requires nor escapes the path that it signs.
  /// It does sign with a hash that is given in the header, and a path that comes escaped.
  HttpRequest request_for(const std::string& name, std::optional<std::string_view> upload) const {
    const AwsAccess access = AwsAccess::find(settings);
    HttpRequest request{.url = address(access) + "/" + name,
                        .upload = upload,
                        .ca = access.ca,
                        .entries_are_signed = settings.checks_signatures()};
    if (access.key_id.empty()) return request;

    request.user = access.key_id + ":" + access.secret;
    request.sigv4 = fmt::format("aws:amz:{}:s3", access.region);
    request.headers.push_back("x-amz-content-sha256: " + sha256_hex(upload.value_or("")));
    if (!access.session_token.empty()) {
      request.headers.push_back("x-amz-security-token: " + access.session_token);
    }
    return request;
  }

  std::string address(const AwsAccess& access) const {
    const std::string& bucket = settings.host;
    const std::string prefix = escaped_path(settings.path);
    if (!access.endpoint.empty()) return fmt::format("{}/{}{}", access.endpoint, bucket, prefix);
    const std::string host = fmt::format("s3.{}.amazonaws.com{}", access.region,
                                         access.region.starts_with("cn-") ? ".cn" : "");
    // Amazon's wildcard certificates cover only one label, so a bucket with a dot goes in the path.
    return is_made_of(bucket, "-") ? fmt::format("https://{}.{}{}", bucket, host, prefix)
                                   : fmt::format("https://{}/{}{}", host, bucket, prefix);
  }

  HttpClient http_;
};

}  // namespace

SharedBackend s3_backend(Settings settings) {
  return std::make_shared<S3Backend>(std::move(settings));
}

}  // namespace hlod::cache::remote
