#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cache/remote/watchdog.h"

namespace hlod::cache::remote {

struct HttpRequest {
  std::string url;
  std::optional<std::string_view> upload;  ///< Makes it a PUT.
  std::vector<std::string> headers;
  std::string user;   ///< "name:password", for Basic authentication or SigV4.
  std::string sigv4;  ///< "aws:amz:REGION:s3", to sign the request.
  std::string ca;     ///< A file that replaces the system's certificate authorities.
  /// Another host, port or scheme gets neither `user` nor `headers`.
  bool follow_redirects = false;
  /// Unless signatures protect the entries, plain HTTP may go only to this machine's loopback.
  bool entries_are_signed = false;
};

struct HttpResponse {
  long status = 0;
  std::string body;
  std::string redirect;  ///< The URL that a 3xx answer names.

  bool succeeded() const { return status / 100 == 2; }
  /// The trouble that this status is, with `detail` after it.
  RemoteError error(std::string_view detail) const;
};

/// HTTP on libcurl, keeping connections open between requests. Safe on any thread.
class HttpClient {
 public:
  HttpClient();
  ~HttpClient();

  /// Throws RemoteError unless a whole answer comes.
  HttpResponse send(const HttpRequest& first, Progress& progress);

 private:
  struct Connection;

  HttpResponse send_once(const HttpRequest& request, Progress& progress);

  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

/// Gives `secret` less the blanks around it. Throws RemoteError if it could break out of a header.
std::string fit_for_header(std::string_view what, std::string_view secret);

}  // namespace hlod::cache::remote
