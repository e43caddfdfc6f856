// The service as HTTP: paths, encodings and status codes.
#pragma once

#include <string>
#include <vector>

#include "daemon/service.h"
#include "daemon/transport/connection.h"

namespace hlod::daemon {

struct HttpRequest {
  std::string method;
  std::string path;
  std::vector<std::pair<std::string, std::string>> query;  ///< Decoded, and in order.
  std::string content_type;
  std::string body;
  CallContext context;
  const ConnectionManager* connections = nullptr;
};

struct HttpResponse {
  unsigned status = 200;
  const char* content_type = "text/plain; charset=utf-8";
  std::string body;
  cache::SharedArtifact tail;  ///< If set, this artifact's executable is sent after `body`.
  std::vector<std::pair<const char*, std::string>> headers;
};

/// Dispatches a request, and turns every failure into a response. It frees the request's body after
/// parsing it.
HttpResponse route(Service& service, HttpRequest& request);

HttpResponse failure_response(const HttpRequest& request, const std::exception& error,
                              std::optional<unsigned> status = std::nullopt);

size_t largest_body(const HttpRequest& request);
HttpResponse refuse_as_too_large(const HttpRequest& request);

}  // namespace hlod::daemon
