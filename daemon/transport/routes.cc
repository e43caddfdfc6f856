#include "daemon/transport/routes.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "daemon/transport/monitoring.h"
#include "daemon/transport/neuron.h"
#include "proto/protocol.h"
#include "support/text.h"

namespace hlod::daemon {
namespace {

namespace pb = google::protobuf;

/// Any other content type is taken as JSON, because `curl -d` labels JSON as a form.
bool is_protobuf(const HttpRequest& request) {
  const char* type = request.content_type.c_str();
  return ::strcasestr(type, "protobuf") || ::strcasestr(type, "octet-stream");
}

template <class Message>
Message decode(HttpRequest& request) {
  const std::string body = std::move(request.body);
  Message message;
  if (is_protobuf(request)) {
    if (!message.ParseFromString(body)) {
      fail(Fault::usage, "the body is not a serialized {}", message.GetTypeName());
    }
  } else if (!body.empty()) {
    const std::string_view json = without_byte_order_mark(body);
    const auto status = pb::util::JsonStringToMessage({json.data(), json.size()}, &message);
    if (!status.ok()) {
      fail(Fault::usage, "the body is not a {} in JSON: {:.300}", message.GetTypeName(),
           std::string(status.message()));
    }
  }
  return message;
}

HttpResponse encode(const HttpRequest& request, const pb::Message& message) {
  if (is_protobuf(request)) {
    return {.content_type = protocol::kProtobufType, .body = message.SerializeAsString()};
  }
  pb::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  HttpResponse response{.content_type = protocol::kJsonType};
  if (!pb::util::MessageToJsonString(message, &response.body, options).ok()) {
    fail(Fault::internal, "cannot write a {} as JSON", message.GetTypeName());
  }
  response.body += '\n';
  return response;
}

unsigned status_of(v1::Failure::Kind kind) {
  switch (kind) {
    case v1::Failure::REFUSED: return 422;
    case v1::Failure::USAGE: return 400;
    case v1::Failure::FORBIDDEN: return 403;
    case v1::Failure::BUSY: return 429;
    case v1::Failure::CANCELLED: return 504;
    case v1::Failure::UNAVAILABLE: return 503;
    default: return 500;
  }
}

HttpResponse compile(Service& service, HttpRequest& request) {
  const Answer answer = service.compile(
      is_protobuf(request) ? protocol::parse_compile_request(std::move(request.body))
                           : decode<v1::CompileRequest>(request),
      request.context);
  v1::CompileResponse response = describe(answer);
  if (!answer.artifact) return encode(request, response);
  const std::string_view executable = answer.artifact->hlox;
  if (is_protobuf(request)) {
    return {.content_type = protocol::kProtobufType,
            .body = protocol::serialize_up_to_field(
                response, v1::CompileResponse::kExecutableFieldNumber, executable.size()),
            .tail = answer.artifact};
  }
  response.set_executable(std::string(executable));
  return encode(request, response);
}

template <class Request, auto method>
HttpResponse call(Service& service, HttpRequest& request) {
  return encode(request, (service.*method)(decode<Request>(request), request.context.peer));
}

HttpResponse health(Service& service, HttpRequest& request) {
  if (is_healthy(service, *request.connections)) return {.body = "ok\n"};
  throw protocol::Unavailable("the daemon is stopping, or cannot start workers");
}

HttpResponse metrics(Service& service, HttpRequest& request) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = metrics_text(service, *request.connections)};
}

struct Route {
  const char* method;
  std::string_view path;
  HttpResponse (*handler)(Service&, HttpRequest&);
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/Compile", compile},
    {"POST", "/v1/Jobs", call<v1::JobsRequest, &Service::jobs>},
    {"POST", "/v1/Cancel", call<v1::CancelRequest, &Service::cancel>},
    {"POST", "/v1/Entries", call<v1::EntriesRequest, &Service::entries>},
    {"POST", "/v1/Status", call<v1::StatusRequest, &Service::status>},
    {"POST", "/v1/Stop", call<v1::StopRequest, &Service::stop>},
    {"POST", "/compile", compile_as_neuron},
    {"GET", "/healthz", health},
    {"GET", "/metrics", metrics},
});

HttpResponse no_such_route(const HttpRequest& request) {
  std::string message = fmt::format("there is no {:.100}; the routes are", request.path);
  for (const Route& known : kRoutes) {
    message +=
        fmt::format("{} {} {}", &known == kRoutes.data() ? "" : ",", known.method, known.path);
  }
  return failure_response(request, Error(Fault::usage, message), 404);
}

}  // namespace

HttpResponse route(Service& service, HttpRequest& request) {
  const auto* found = std::ranges::find(kRoutes, request.path, &Route::path);
  if (found == kRoutes.end()) return no_such_route(request);
  if ((request.method == "HEAD" ? "GET" : request.method) != found->method) {
    const Error error(Fault::usage, fmt::format("{} takes {}", found->path, found->method));
    HttpResponse response = failure_response(request, error, 405);
    response.headers.emplace_back("Allow", found->method);
    return response;
  }
  try {
    return found->handler(service, request);
  } catch (const std::exception& error) {
    return failure_response(request, error);
  }
}

HttpResponse failure_response(const HttpRequest& request, const std::exception& error,
                              std::optional<unsigned> status) {
  const v1::Failure failure = protocol::failure_from(error);
  HttpResponse response = encode(request, failure);
  response.status = status.value_or(status_of(failure.kind()));
  if (failure.kind() == v1::Failure::BUSY) {
    const double whole_seconds = std::max(std::ceil(failure.retry_after_seconds()), 1.0);
    response.headers.emplace_back("Retry-After", fmt::format("{:.0f}", whole_seconds));
  }
  return response;
}

size_t largest_body(const HttpRequest& request) {
  constexpr size_t kOtherFields = 16 << 20;
  return is_protobuf(request) ? protocol::kLargestModule + kOtherFields : protocol::kLargestRequest;
}

HttpResponse refuse_as_too_large(const HttpRequest& request) {
  const std::string message = fmt::format(
      "the request is too large: the limit for a module is {} MiB", protocol::kLargestModule >> 20);
  return failure_response(request, Error(Fault::refused, message), 413);
}

}  // namespace hlod::daemon
