#include "client/connect/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "proto/protocol.h"
#include "support/descriptor.h"

namespace hlod::client {
namespace {

using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

/// libcurl holds a global lock while it creates a handle. Forks wait for this mutex, so that no
/// child inherits that lock while it is held.
Handle new_handle() {
  static std::mutex making;
  static std::once_flag registered;
  std::call_once(registered, [] {
    const auto release = [] { making.unlock(); };
    pthread_atfork([] { making.lock(); }, release, release);
  });
  const std::lock_guard lock(making);
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  if (!handle) fail(Fault::environment, "libcurl could not be initialised");
  return handle;
}

/// The socket is created here and not by libcurl, so that it is closed on exec and its peer can be
/// checked.
struct OwnedSocket {
  const HttpPost& post;
  Descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};

  // Closing the socket would not hang up if a forked child still has a copy.
  ~OwnedSocket() { ::shutdown(socket.get(), SHUT_RDWR); }
};

void connect_through(CURL* curl, OwnedSocket* owned) {
  if (!owned->socket) fail(Fault::environment, "cannot make a socket: {}", describe_errno());
  const curl_opensocket_callback open = [](void* state, curlsocktype, curl_sockaddr*) {
    return static_cast<OwnedSocket*>(state)->socket.get();
  };
  const curl_prereq_callback check = [](void* state, char*, char*, int, int) {
    const auto& [post, socket] = *static_cast<OwnedSocket*>(state);
    return post.approve(socket.get()) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
  };
  const curl_closesocket_callback leave_open = [](void*, curl_socket_t) { return 0; };
  curl_easy_setopt(curl, CURLOPT_ABSTRACT_UNIX_SOCKET, owned->post.socket_name.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, owned);
  curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, check);
  curl_easy_setopt(curl, CURLOPT_PREREQDATA, owned);
  curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, leave_open);
}

struct Download {
  CURL* curl;
  std::string body;
};

size_t download(char* bytes, size_t /*one*/, size_t size, void* state) try {
  auto& [curl, body] = *static_cast<Download*>(state);
  if (body.empty()) {
    curl_off_t announced = 0;
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    body.reserve(std::clamp<curl_off_t>(announced, 0, INT32_MAX));
  }
  body.append(bytes, size);
  return size;
} catch (const std::bad_alloc&) {
  return 0;  // Becomes CURLE_WRITE_ERROR.
}

/// Like curl_easy_perform, which would return control to a callback only once a second.
CURLcode perform(CURL* curl, const HttpPost& post) {
  const auto end = [curl](CURLM* multi) {
    curl_multi_remove_handle(multi, curl);
    curl_multi_cleanup(multi);
  };
  const std::unique_ptr<CURLM, decltype(end)> multi(curl_multi_init(), end);
  CURLMcode code = curl_multi_add_handle(multi.get(), curl);
  for (int count = 0; code == CURLM_OK;) {
    code = curl_multi_perform(multi.get(), &count);
    if (const CURLMsg* done = curl_multi_info_read(multi.get(), &count)) return done->data.result;
    const auto longest = std::chrono::ceil<std::chrono::milliseconds>(post.tick());
    curl_multi_poll(multi.get(), nullptr, 0, static_cast<int>(longest.count()), nullptr);
  }
  fail(Fault::environment, "libcurl failed: {}", curl_multi_strerror(code));
}

HttpAnswer::Ending ending_of(CURL* curl, CURLcode code) {
  const char* type = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  switch (code) {
    case CURLE_OK:
      return type && std::string_view(type) == protocol::kProtobufType ? HttpAnswer::whole
                                                                       : HttpAnswer::garbled;
    case CURLE_COULDNT_CONNECT: return HttpAnswer::unconnected;
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE: return HttpAnswer::hung_up;
    case CURLE_WRITE_ERROR:
    case CURLE_OUT_OF_MEMORY: fail(Fault::environment, "out of memory for the daemon's answer");
    default: return HttpAnswer::garbled;
  }
}

}  // namespace

HttpAnswer http_post(const HttpPost& post) {
  OwnedSocket owned{post};
  std::string type_line = fmt::format("Content-Type: {}", protocol::kProtobufType);
  std::string no_expect_line = "Expect:";
  curl_slist no_expect{no_expect_line.data(), nullptr};
  curl_slist headers{type_line.data(), &no_expect};

  const Handle handle = new_handle();
  CURL* curl = handle.get();
  connect_through(curl, &owned);
  curl_easy_setopt(curl, CURLOPT_URL, ("http://localhost" + post.path).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);

  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(post.body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post.body.empty() ? "" : post.body.data());

  Download received{curl};
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, download);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &received);

  HttpAnswer answer;
  answer.ending = ending_of(curl, perform(curl, post));
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer.status);
  answer.body = std::move(received.body);
  return answer;
}

}  // namespace hlod::client
