// Stores objects on a server that accepts GET and PUT. They all share one path prefix, so the
// server need not create folders.
#include "cache/remote/backends/backend.h"
#include "cache/remote/backends/http_client.h"
#include "cache/remote/text.h"
#include "support/environment.h"

namespace hlod::cache::remote {
namespace {

std::string_view advice_on(long status) {
  if (status == 401 || status == 403) return ": check the token or password, and what it may do";
  if (status == 404 || status == 405 || status == 409 || status == 501) {
    return ": check the path, and that it takes PUT, or use mode=read-only";
  }
  if (status == 413) return ": raise its limit on the size of a request";
  return status / 100 == 3 ? ": uploads follow no redirect, so give the final URL" : "";
}

class HttpBackend : public Backend {
 public:
  using Backend::Backend;

  std::optional<std::string> get(const std::string& name, Progress& progress) override {
    HttpRequest request = request_for(name);
    request.follow_redirects = true;
    HttpResponse response = http_.send(request, progress);
    if (response.status == 404 || response.status == 410) return std::nullopt;
    if (!response.succeeded()) throw response.error(advice_on(response.status));
    return std::move(response.body);
  }

  void put(const std::string& name, std::string_view object, Progress& progress) override {
    HttpRequest request = request_for(name);
    request.upload = object;
    const HttpResponse response = http_.send(request, progress);
    if (!response.succeeded()) throw response.error(advice_on(response.status));
  }

 private:
  HttpRequest request_for(const std::string& name) const {
    HttpRequest request{.url = settings.address() + "/" + name,
                        .user = settings.user,
                        .ca = settings.ca,
                        .entries_are_signed = settings.checks_signatures()};
    if (const std::string bearer = fit_for_header("the token", token()); !bearer.empty()) {
      request.headers.push_back("Authorization: Bearer " + bearer);
    }
    return request;
  }

  /// The file is read each time, as tokens expire.
  std::string token() const {
    if (!settings.token_file.empty()) return read_setting("token-file", settings.token_file);
    if (!settings.token.empty() || !settings.user.empty()) return settings.token;
    return environment_variable("HLOD_REMOTE_TOKEN");
  }

  HttpClient http_;
};

}  // namespace

SharedBackend http_backend(Settings settings) {
  return std::make_shared<HttpBackend>(std::move(settings));
}

}  // namespace hlod::cache::remote
