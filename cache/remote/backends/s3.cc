// Stores objects in an S3 bucket, or through the same interface in one of Google's. It follows a
// redirect only by changing its region, since any other server would be sent the session token.
#include "cache/remote/backends/aws/credentials.h"
#include "cache/remote/backends/backend.h"
#include "cache/remote/backends/http_client.h"
#include "cache/remote/text.h"
#include "support/sha256.h"

namespace hlod::cache::remote {
namespace {

/// Returns the bucket's region, if the answer says that the request was meant for another.
std::string_view right_region(const HttpResponse& response) {
  const std::string_view code = response.word_in("Code");
  if (response.status / 100 != 3 && code != "AuthorizationHeaderMalformed" &&
      code != "IllegalLocationConstraintException") {
    return "";
  }
  const std::string_view region = response.bucket_region;
  return !region.empty() && is_made_of(region, "-") ? region : response.word_in("Region");
}

RemoteError error_of(const HttpResponse& response, const HttpRequest& request) {
  const std::string_view code = response.word_in("Code");
  std::string detail = code.empty() ? "" : fmt::format(" ({})", code);
  if (response.status / 100 == 3) {
    detail += ": the bucket is in another region";
  } else if (response.status == 403 && request.user.empty()) {
    detail += ": no AWS credentials were found";
  } else if (code == "AccessDenied") {
    detail += request.upload ? ": allow s3:PutObject, or use mode=read-only"
                             : ": allow s3:GetObject and s3:ListBucket";
  }
  RemoteError error = response.error(detail);
  // S3 answers so, with the status 400, when an upload has paused for too long.
  return code == "RequestTimeout" ? RemoteError(RemoteError::transient, "{}", error.what()) : error;
}

class S3Backend : public Backend {
 public:
  using Backend::Backend;

  std::optional<std::string> get(const std::string& name, Progress& progress) override {
    auto [request, response] = send(name, std::nullopt, progress);
    if (response.succeeded()) return std::move(response.body);
    if (response.status == 404 && response.word_in("Code") != "NoSuchBucket") return std::nullopt;
    throw error_of(response, request);
  }

  void put(const std::string& name, std::string_view object, Progress& progress) override {
    const auto [request, response] = send(name, object, progress);
    if (!response.succeeded()) throw error_of(response, request);
  }

 private:
  using Upload = std::optional<std::string_view>;

  /// Tries again if the answer says what to change.
  std::pair<HttpRequest, HttpResponse> send(const std::string& name, Upload upload,
                                            Progress& progress) {
    for (int tries_left = 2;; --tries_left) {
      HttpRequest request = request_for(name, upload, progress);
      HttpResponse response = http_.send(request, progress);
      if (response.succeeded() || tries_left == 0) return {std::move(request), std::move(response)};
      if (const std::string_view region = right_region(response); !region.empty()) {
        const std::lock_guard lock(mutex_);
        bucket_region_ = region;
      } else if (response.word_in("Code") == "ExpiredToken") {
        credentials_.expire();
      } else {
        // The metadata service may only have been slow to answer.
        if (response.status == 403 && request.user.empty()) credentials_.expire();
        return {std::move(request), std::move(response)};
      }
    }
  }

  /// libcurl 7.88 neither sends the hash that S3 requires nor escapes the path that it signs.
  /// It does sign with a hash that is given in the header, and a path that comes escaped.
  HttpRequest request_for(const std::string& name, Upload upload, Progress& progress) {
    AwsProfile profile(settings);
    // Amazon's roles mean nothing to Google, which must not be shown their tokens.
    const AwsCredentials keys = settings.scheme == "gs"
                                    ? written_credentials(profile).value_or(AwsCredentials())
                                    : credentials_.get(profile, http_, progress);
    if (const std::lock_guard lock(mutex_); !bucket_region_.empty())
      profile.region = bucket_region_;
    HttpRequest request{.url = address(profile) + "/" + name,
                        .upload = upload,
                        .ca = profile.ca,
                        .entries_are_signed = settings.checks_signatures()};
    if (keys.key_id.empty()) return request;

    request.user = keys.key_id + ":" + keys.secret;
    request.sigv4 = fmt::format("aws:amz:{}:s3", profile.region);
    request.headers.push_back("x-amz-content-sha256: " + sha256_hex(upload.value_or("")));
    if (!keys.session_token.empty() && settings.scheme != "gs") {
      request.headers.push_back("x-amz-security-token: " + keys.session_token);
    }
    return request;
  }

  std::string address(const AwsProfile& profile) const {
    const std::string& bucket = settings.host;
    const std::string prefix = escaped_path(settings.path);
    if (!profile.s3_endpoint.empty()) {
      return fmt::format("{}/{}{}", profile.s3_endpoint, bucket, prefix);
    }
    const std::string host = amazon_host("s3", profile.region);
    // Amazon's wildcard certificates cover only one label, so a bucket with a dot goes in the path.
    return is_made_of(bucket, "-") ? fmt::format("https://{}.{}{}", bucket, host, prefix)
                                   : fmt::format("https://{}/{}{}", host, bucket, prefix);
  }

  HttpClient http_;
  AwsCredentialCache credentials_;
  std::mutex mutex_;
  std::string bucket_region_;  // Empty until a server has named it.
};

}  // namespace

SharedBackend s3_backend(Settings settings) {
  return std::make_shared<S3Backend>(std::move(settings));
}

}  // namespace hlod::cache::remote
