// The HTTP client that the HTTP and S3 backends share.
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
  std::optional<std::string_view> form;    ///< Makes it a POST.
  std::vector<std::string> headers;
  std::string user;   ///< "name:password", for Basic authentication or SigV4.
  std::string sigv4;  ///< "aws:amz:REGION:s3", to sign the request.
  std::string ca;     ///< A file that replaces the system's certificate authorities.
  /// A redirect to another host, port or scheme gets neither `user` nor `headers`.
  bool follow_redirects = false;
  /// Unless signatures protect the entries, plain HTTP may go only to this machine's loopback.
  bool entries_are_signed = false;
  /// The server is this machine's own agent or hypervisor, which is reached in plain HTTP and
  /// through no proxy.
  bool is_link_local = false;
  std::chrono::milliseconds timeout{};  ///< Zero leaves that to the Watchdog.
};

struct HttpResponse {
  long status = 0;
  std::string body;
  std::string redirect;  ///< The URL that a 3xx answer names.
  std::string bucket_region;

  bool succeeded() const { return status / 100 == 2; }
  /// Returns the text of the first such element in a body of XML, or "".
  std::string_view text_in(std::string_view element) const;
  /// The same, but only if it is a short word. Any other text may quote credentials.
  std::string_view word_in(std::string_view element) const;
  /// Returns the error for this status, with `detail` appended to its message.
  RemoteError error(std::string_view detail) const;
};

/// Sends requests through libcurl, and keeps connections open between them. Thread-safe.
class HttpClient {
 public:
  HttpClient();
  ~HttpClient();

  /// Throws RemoteError unless a complete response arrives.
  HttpResponse send(const HttpRequest& first, Progress& progress);

 private:
  struct Connection;

  HttpResponse send_once(const HttpRequest& request, Progress& progress);

  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

/// Trims the blanks around `secret`. Throws RemoteError if the rest is not safe to put in a header.
std::string fit_for_header(std::string_view what, std::string_view secret);

}  // namespace hlod::cache::remote
