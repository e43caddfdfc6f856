// The load for hits.py: CLIENTS processes, each asking again as soon as it has its answer.
//
//   hits SECONDS CLIENTS daemon MODULE                  through the client library
//   hits SECONDS CLIENTS misses MODULE                  the same, with a new constant each time
//   hits SECONDS CLIENTS pool MODULE ADDRESS TLS KEY    as a forwarding daemon asks
//   hits SECONDS CLIENTS web URL SOCKET                 a file from a web server
//   hits SECONDS CLIENTS secure-web URL TLS             the same, over mutual TLS
//
// Every client keeps its connection. It prints the number of answers, the seconds, and the median
// and 99th percentile in seconds. With SECONDS of 0, each client asks once, and it prints nothing.

#include <curl/curl.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>
#include <thread>

#include "client/client.h"
#include "proto/protocol.h"
#include "proto/service.grpc.pb.h"
#include "support/files.h"
#include "support/sha256.h"

namespace hlod {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Words = std::vector<std::string>;
/// Gives whether the answer was as expected.
using Ask = std::function<bool()>;

Ask ask_daemon(const Words& /*words*/, const std::string& module) {
  return [client = client::Client(), &module] {
    return client.compile(module).details.cache() == "hit";
  };
}

Ask ask_for_misses(const Words& /*words*/, const std::string& module) {
  return [client = client::Client(), &module, count = 0]() mutable {
    std::string changed = module;
    const std::string_view mark = "constant(";
    changed.insert(changed.find(mark) + mark.size(),
                   fmt::format("{}{:04}", ::getpid() % 10'000, ++count));
    return client.compile(changed).details.cache() != "hit";
  };
}

Ask ask_pool(const Words& words, const std::string& module) {
  v1::CompileRequest request;
  if (module.size() <= protocol::kLargestUnasked) {
    request.set_module(module);
  } else {
    request.set_module_digest(sha256_hex(module));
  }
  request.set_verify(client::Settings::from_environment().verify);
  request.set_expected_key(words.at(3));
  const std::filesystem::path tls = words.at(2);
  const auto credentials = grpc::SslCredentials(
      {read_file(tls / "ca.crt"), read_file(tls / "tls.key"), read_file(tls / "tls.crt")});
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  const std::shared_ptr pool =
      v1::Daemon::NewStub(grpc::CreateCustomChannel(words.at(1), credentials, arguments));
  const auto call = [pool](const v1::CompileRequest& sent) {
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    context.AddMetadata("hlod-key", sent.expected_key());
    const auto events = pool->CompileWithProgress(&context, sent);
    v1::CompileEvent event;
    while (events->Read(&event) && !event.has_result()) {
    }
    return events->Finish().ok() ? event.result().cache() : "";
  };
  return [call, request, &module] {
    if (const std::string source = call(request); source != "absent") return source == "hit";
    v1::CompileRequest whole = request;
    whole.set_module(module);
    return call(whole) == "hit";
  };
}

/// Like the other clients, it keeps the bytes that it is sent.
Ask ask_web(const Words& words, bool is_secure) {
  const std::shared_ptr<CURL> curl(curl_easy_init(), curl_easy_cleanup);
  const auto body = std::make_shared<std::string>();
  const curl_write_callback keep = [](char* bytes, size_t, size_t size, void* kept) {
    static_cast<std::string*>(kept)->append(bytes, size);
    return size;
  };
  curl_easy_setopt(curl.get(), CURLOPT_URL, words.at(0).c_str());
  if (const std::filesystem::path place = words.at(1); is_secure) {
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, (place / "ca.crt").c_str());
    curl_easy_setopt(curl.get(), CURLOPT_SSLCERT, (place / "tls.crt").c_str());
    curl_easy_setopt(curl.get(), CURLOPT_SSLKEY, (place / "tls.key").c_str());
  } else {
    curl_easy_setopt(curl.get(), CURLOPT_UNIX_SOCKET_PATH, place.c_str());
  }
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, keep);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, body.get());
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  return [curl, body] {
    body->clear();
    return curl_easy_perform(curl.get()) == CURLE_OK;
  };
}

/// What the clients share.
struct Board {
  std::atomic<int> ready;
  std::atomic<Clock::time_point> start, end;
  std::atomic<size_t> answers;
  std::array<float, 16 << 20> seconds;
};

void be_client(const Ask& ask, Seconds length, Board& board) {
  ask();  // Opens its connection.
  if (length.count() == 0) return;
  ++board.ready;
  // A client that was idle for long might be disconnected.
  while (board.start.load() == Clock::time_point()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    ask();
  }
  const Clock::time_point start = board.start;
  std::this_thread::sleep_until(start);
  for (Clock::time_point asked = Clock::now(); asked < start + length;) {
    if (!ask()) fail(Fault::environment, "an answer was not the expected one");
    const Clock::time_point answered = board.end = Clock::now();
    board.seconds.at(board.answers++) = Seconds(answered - std::exchange(asked, answered)).count();
  }
  // Ending a process takes long enough to delay the others' last answers.
  std::this_thread::sleep_until(start + length + std::chrono::seconds(1));
}

int measure(Seconds length, int clients, const std::function<Ask()>& connect) {
  auto& board = *static_cast<Board*>(
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int i = 0; i < clients; ++i) {
    if (::fork() != 0) continue;
    be_client(connect(), length, board);
    ::_exit(0);
  }
  int failures = 0, status = 0;
  while (board.ready < clients && length.count() > 0 && failures == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    failures += ::waitpid(-1, nullptr, WNOHANG) > 0;
  }
  board.start = Clock::now() + std::chrono::seconds(1);
  while (::wait(&status) > 0) failures += status != 0;
  if (failures > 0 || length.count() == 0) return failures > 0;

  const std::span all(board.seconds.data(), board.answers);
  std::ranges::sort(all);
  fmt::print("{} {} {} {}\n", all.size(), Seconds(board.end.load() - board.start.load()).count(),
             all[all.size() / 2], all[all.size() * 99 / 100]);
  return 0;
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) {
  using namespace hlod;
  const Words words(argv + std::min(argc, 4), argv + argc);
  const std::string kind = words.empty() ? "" : argv[3];
  const std::string module = kind.ends_with("web") ? "" : read_file(words.at(0));
  const std::map<std::string, std::function<Ask()>> kinds = {
      {"daemon", [&] { return ask_daemon(words, module); }},
      {"misses", [&] { return ask_for_misses(words, module); }},
      {"pool", [&] { return ask_pool(words, module); }},
      {"web", [&] { return ask_web(words, false); }},
      {"secure-web", [&] { return ask_web(words, true); }}};
  return measure(Seconds(std::stod(argv[1])), std::stoi(argv[2]), kinds.at(kind));
}
