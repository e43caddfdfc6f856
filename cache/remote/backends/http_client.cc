#include "cache/remote/backends/http_client.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include "cache/remote/object.h"
#include "cache/remote/text.h"
#include "support/descriptor.h"

namespace hlod::cache::remote {
namespace {

constexpr size_t kMostIdleConnections = 16;
constexpr int kPollMilliseconds = 20;
constexpr int kMostRedirects = 3;

/// The server that a URL names, as libcurl reads it. Each part is empty if the URL is malformed.
struct Server {
  std::string scheme, host, port;

  explicit Server(const std::string& url) {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
    if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return;
    const auto part = [&](CURLUPart which) {
      char* text = nullptr;
      curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
      const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
      return std::string(text ? text : "");
    };
    scheme = part(CURLUPART_SCHEME);
    host = part(CURLUPART_HOST);
    port = part(CURLUPART_PORT);
  }

  bool operator==(const Server&) const = default;

  /// libcurl resolves "localhost" by itself. Any other name depends on DNS, which could be spoofed.
  bool is_loopback() const {
    in_addr address{};
    if (::inet_pton(AF_INET, host.c_str(), &address) == 1) {
      return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    return ::strcasecmp(host.c_str(), "localhost") == 0 || host == "[::1]";
  }
};

/// Whether anybody on the way to the server could replace the machine code that it sends.
bool is_unprotected(const HttpRequest& request) {
  return !request.entries_are_signed && Server(request.url).scheme != "https";
}

HttpRequest redirected(HttpRequest request, const std::string& url) {
  const Server from(request.url);
  const Server to(url);
  if (to.scheme != "https" && to.scheme != from.scheme) {
    throw RemoteError(RemoteError::permanent, "the server redirects to a weaker scheme");
  }
  request.url = url;
  if (to != from) {
    request.user.clear();
    request.headers.clear();
  }
  return request;
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

HeaderList header_list(const HttpRequest& request) {
  curl_slist* list = nullptr;
  for (const std::string& line : request.headers) list = curl_slist_append(list, line.c_str());
  if (request.upload) list = curl_slist_append(list, "Content-Type: application/octet-stream");
  return {list, curl_slist_free_all};
}

void set_request(CURL* curl, const HttpRequest& request) {
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hlod");
  if (!request.user.empty()) curl_easy_setopt(curl, CURLOPT_USERPWD, request.user.c_str());
  if (!request.sigv4.empty()) curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request.sigv4.c_str());
  if (!request.ca.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, request.ca.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  // A proxy would carry a request for loopback over the network.
  if (is_unprotected(request) || request.is_link_local) curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

/// Sends the upload as libcurl would a POST's body, so that a small one takes one round trip.
/// CURLOPT_UPLOAD would need an empty Expect header for that, which libcurl 7.88 signs although it
/// does not send it.
void set_upload(CURL* curl, const char* method, std::string_view upload) {
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(upload.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, upload.begin());
}

void set_download(CURL* curl, std::string* body) {
  const curl_write_callback write = [](char* bytes, size_t, size_t size, void* state) -> size_t {
    try {
      static_cast<std::string*>(state)->append(bytes, size);
      return size;
    } catch (const std::bad_alloc&) {
      return 0;  // Becomes CURLE_WRITE_ERROR.
    }
  };
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
}

/// libcurl's detailed messages are not used, as some quote a proxy's URL with its password.
RemoteError error_of(CURL* curl, CURLcode code) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      return {RemoteError::permanent,
              "the server's certificate is expired, is for another name, or is from an unknown "
              "authority (name its file with ca=)"};
    case CURLE_SSL_CACERT_BADFILE:
      return {RemoteError::permanent, "cannot read the certificate authorities' file"};
    case CURLE_UNSUPPORTED_PROTOCOL:
      return {RemoteError::permanent, "the server does not speak HTTP"};
    case CURLE_WRITE_ERROR: return {RemoteError::transient, "out of memory for a download"};
    case CURLE_COULDNT_CONNECT: {
      long cause = 0;
      curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);
      return {RemoteError::transient, "cannot connect: {}",
              describe_errno(static_cast<int>(cause))};
    }
    default: return {RemoteError::transient, "{}", curl_easy_strerror(code)};
  }
}

}  // namespace

/// The multi handle keeps the socket open, and lets an abandoned request end within one poll.
struct HttpClient::Connection {
  CURLM* const multi = curl_multi_init();
  CURL* const curl = curl_easy_init();

  Connection() = default;
  Connection(const Connection&) = delete;
  ~Connection() {
    curl_multi_remove_handle(multi, curl);
    curl_easy_cleanup(curl);
    curl_multi_cleanup(multi);
  }

  /// If it throws, the connection must not be used again.
  void perform(const std::string& body, Progress& progress) const {
    const auto check = [](CURLMcode code) {
      if (code != CURLM_OK)
        throw RemoteError(RemoteError::transient, "{}", curl_multi_strerror(code));
    };
    progress.moved(0);
    check(curl_multi_add_handle(multi, curl));
    for (int running = 1; running > 0;) {
      check(curl_multi_perform(multi, &running));
      curl_off_t announced = 0;
      curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
      check_object_size(std::max<curl_off_t>(announced, std::ssize(body)));
      curl_off_t sent = 0;
      curl_easy_getinfo(curl, CURLINFO_SIZE_UPLOAD_T, &sent);
      progress.moved(sent + body.size());
      if (running > 0) check(curl_multi_poll(multi, nullptr, 0, kPollMilliseconds, nullptr));
    }
    int more = 0;
    const CURLcode code = curl_multi_info_read(multi, &more)->data.result;
    if (code != CURLE_OK) throw error_of(curl, code);
    curl_multi_remove_handle(multi, curl);
  }
};

HttpClient::HttpClient() = default;
HttpClient::~HttpClient() = default;

/// Follows redirects itself, so that each server is checked before it is contacted.
HttpResponse HttpClient::send(const HttpRequest& first, Progress& progress) {
  [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT);
  HttpRequest request = first;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    if (is_unprotected(request) && !request.is_link_local && !Server(request.url).is_loopback()) {
      throw RemoteError(
          RemoteError::permanent,
          "{} plain http:// beyond loopback, where anybody on the network could replace "
          "its machine code: use https://, or sign the entries with sign-key= and trust=",
          redirects == 0 ? "it is reached over" : "the server redirects to");
    }
    HttpResponse response = send_once(request, progress);
    if (!request.follow_redirects || response.redirect.empty()) return response;
    request = redirected(std::move(request), response.redirect);
  }
  throw RemoteError(RemoteError::permanent, "the server redirects more than {} times",
                    kMostRedirects);
}

HttpResponse HttpClient::send_once(const HttpRequest& request, Progress& progress) {
  const HeaderList headers = header_list(request);
  HttpResponse response;

  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>();

  CURL* curl = connection->curl;
  set_request(curl, request);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (request.upload) set_upload(curl, "PUT", *request.upload);
  if (request.form) set_upload(curl, "POST", *request.form);
  set_download(curl, &response.body);
  connection->perform(response.body, progress);

  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect) response.redirect = redirect;
  if (curl_header* header = nullptr;
      curl_easy_header(curl, "x-amz-bucket-region", 0, CURLH_HEADER, -1, &header) == CURLHE_OK) {
    response.bucket_region = header->value;
  }
  curl_easy_reset(curl);
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdleConnections) idle_.push_back(std::move(connection));
  return response;
}

std::string_view HttpResponse::text_in(std::string_view element) const {
  const std::string tag = fmt::format("<{}>", element);
  const size_t start = body.find(tag);
  if (start == std::string::npos) return "";
  std::string_view rest = std::string_view(body).substr(start + tag.size());
  return take_until(rest, '<');
}

std::string_view HttpResponse::word_in(std::string_view element) const {
  const std::string_view word = text_in(element);
  return word.size() <= 40 && is_made_of(word, "-") ? word : "";
}

RemoteError HttpResponse::error(std::string_view detail) const {
  const bool is_retryable = status == 408 || status == 429 || (status >= 500 && status != 501);
  return {is_retryable ? RemoteError::transient : RemoteError::permanent,
          "the server answered {}{}", status, detail};
}

std::string fit_for_header(std::string_view what, std::string_view secret) {
  secret = trimmed(secret);
  if (!std::ranges::all_of(secret, [](char c) { return c > ' ' && c <= '~'; })) {
    throw RemoteError(RemoteError::permanent,
                      "{} holds a space, a line break or something not ASCII", what);
  }
  return std::string(secret);
}

}  // namespace hlod::cache::remote
