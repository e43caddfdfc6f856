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

  /// libcurl resolves "localhost" by itself. Any other name is in the hands of a name server.
  bool is_loopback() const {
    in_addr address{};
    if (::inet_pton(AF_INET, host.c_str(), &address) == 1) {
      return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    return ::strcasecmp(host.c_str(), "localhost") == 0 || host == "[::1]";
  }
};

/// Whether anybody on the way to the server could replace the machine code that it sends.
bool is_unprotected(const WebRequest& request) {
  return !request.entries_are_signed && Server(request.url).scheme != "https";
}

WebRequest redirected(WebRequest request, const std::string& url) {
  const Server from(request.url);
  const Server to(url);
  if (to.scheme != "https" && to.scheme != from.scheme) {
    throw Trouble(Trouble::refusal, "the server redirects to a weaker scheme");
  }
  request.url = url;
  if (to != from) {
    request.user.clear();
    request.headers.clear();
  }
  return request;
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

HeaderList header_list(const WebRequest& request) {
  curl_slist* list = nullptr;
  for (const std::string& line : request.headers) list = curl_slist_append(list, line.c_str());
  if (request.upload) list = curl_slist_append(list, "Content-Type: application/octet-stream");
  return {list, curl_slist_free_all};
}

void set_request(CURL* curl, const WebRequest& request) {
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
  // A proxy would carry a request for loopback over the network.
  if (is_unprotected(request)) curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

/// Sent as a POST's body would be, a small upload takes one round trip. With CURLOPT_UPLOAD that
/// needs an empty Expect header, which libcurl 7.88 signs though it does not send it.
void set_upload(CURL* curl, std::string_view upload) {
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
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
Trouble trouble_of(CURL* curl, CURLcode code) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      return {Trouble::refusal,
              "the server's certificate is expired, is for another name, or is from an unknown "
              "authority (name its file with ca=)"};
    case CURLE_SSL_CACERT_BADFILE:
      return {Trouble::refusal, "cannot read the certificate authorities' file"};
    case CURLE_UNSUPPORTED_PROTOCOL: return {Trouble::refusal, "the server does not speak HTTP"};
    case CURLE_WRITE_ERROR: return {Trouble::outage, "out of memory for a download"};
    case CURLE_COULDNT_CONNECT: {
      long cause = 0;
      curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);
      return {Trouble::outage, "cannot connect: {}", describe_errno(static_cast<int>(cause))};
    }
    default: return {Trouble::outage, "{}", curl_easy_strerror(code)};
  }
}

}  // namespace

/// The multi handle keeps the socket, and lets an abandoned request end within one poll.
struct Web::Connection {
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
      if (code != CURLM_OK) throw Trouble(Trouble::outage, "{}", curl_multi_strerror(code));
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
    if (code != CURLE_OK) throw trouble_of(curl, code);
    curl_multi_remove_handle(multi, curl);
  }
};

Web::Web() = default;
Web::~Web() = default;

/// Follows redirects itself, so that each server is checked before it is contacted.
WebAnswer Web::send(const WebRequest& first, Progress& progress) {
  [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT);
  WebRequest request = first;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    if (is_unprotected(request) && !Server(request.url).is_loopback()) {
      throw Trouble(Trouble::refusal,
                    "{} plain http:// beyond loopback, where anybody on the network could replace "
                    "its machine code: use https://, or sign the entries with sign-key= and trust=",
                    redirects == 0 ? "it is reached over" : "the server redirects to");
    }
    WebAnswer answer = send_once(request, progress);
    if (!request.follow_redirects || answer.redirect.empty()) return answer;
    request = redirected(std::move(request), answer.redirect);
  }
  throw Trouble(Trouble::refusal, "the server redirects more than {} times", kMostRedirects);
}

WebAnswer Web::send_once(const WebRequest& request, Progress& progress) {
  const HeaderList headers = header_list(request);
  WebAnswer answer;

  std::unique_ptr<Connection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!connection) connection = std::make_unique<Connection>();

  CURL* curl = connection->curl;
  set_request(curl, request);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (request.upload) set_upload(curl, *request.upload);
  set_download(curl, &answer.body);
  connection->perform(answer.body, progress);

  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect) answer.redirect = redirect;
  curl_easy_reset(curl);
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdleConnections) idle_.push_back(std::move(connection));
  return answer;
}

Trouble WebAnswer::trouble(std::string_view detail) const {
  const bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 501);
  return {may_pass ? Trouble::outage : Trouble::refusal, "the server answered {}{}", status,
          detail};
}

std::string fit_for_header(std::string_view what, std::string_view secret) {
  secret = trimmed(secret);
  if (!std::ranges::all_of(secret, [](char c) { return c > ' ' && c <= '~'; })) {
    throw Trouble(Trouble::refusal, "{} holds a space, a line break or something not ASCII", what);
  }
  return std::string(secret);
}

}  // namespace hlod::cache::remote
