#include "daemon/transport/frames.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <random>

#include "support/blocking.h"
#include "support/sha256.h"

namespace hlod::daemon {
namespace {

/// A transfer is allowed kIdleTimeout, and one more second for each of this many bytes.
constexpr size_t kSlowestBytesPerSecond = 1 << 20;

bool receives_preface(const Descriptor& socket) {
  std::array<char, kFramesPreface.size()> bytes{};
  ::recv(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  return std::ranges::equal(bytes, kFramesPreface);
}

/// Clients digest modules with XXH3, which is fast, but not cryptographic. So each user has a
/// secret of their own for it. A mere seed would not do: XXH3 adds that to a public secret, and
/// some pairs of inputs then collide under one seed in 60.
std::string digest_secret_of(uid_t user) {
  static const std::string root = [] {
    std::random_device random;
    return fmt::format("{} {} {} {}", random(), random(), random(), random());
  }();
  std::vector<uint64_t> words(kDigestSecretBytes / sizeof(uint64_t));
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = std::hash<std::string>()(Sha256().field(root, user).field(root, i).hex());
  }
  return {reinterpret_cast<const char*>(words.data()), kDigestSecretBytes};
}

}  // namespace

FrameServer::FrameServer(int socket, ClientConnection& client, Service& service)
    : channel_(Descriptor(socket), std::chrono::milliseconds(kTickMilliseconds)),
      client_(client),
      service_(service),
      context_{.peer = client.peer(),
               .has_left = [socket] { return has_hung_up(socket); },
               .on_progress = [this](const v1::Job& job) { send_progress(job); },
               .fetch_module = [this] { return fetch_module(); }} {}

bool FrameServer::greet() {
  // A client that gets no greeting asks again over HTTP, where it is told why it is refused.
  if (client_.is_unauthorized() || !receives_preface(channel_.socket())) return false;
  send(Frame::hello, digest_secret_of(client_.peer().uid));
  return true;
}

bool FrameServer::serve_request() {
  if (channel_.peek(timeout_for(0)).kind != Frame::compile) return false;
  std::optional<ClientConnection::Request> under_way;
  try {
    under_way.emplace(client_);
  } catch (const Error& refusal) {
    send_failure(refusal);  // The request stays unread, since it may be large.
    return false;
  }
  answer(receive());
  return true;
}

Frame FrameServer::receive() {
  const auto [_, head_size, body_size] = channel_.peek(timeout_for(0));
  if (head_size + body_size > protocol::kLargestRequest) throw Channel::Closed();
  if (std::max(head_size, body_size) > protocol::kLargestUnasked) about_to_block();
  return channel_.receive(timeout_for(head_size + body_size));
}

void FrameServer::answer(Frame frame) {
  Answer found;
  try {
    v1::CompileRequest request;
    if (!request.ParseFromString(frame.head)) {
      fail(Fault::usage, "the head is not a serialized {}", request.GetTypeName());
    }
    request.set_module(std::move(frame.body));
    found = service_.compile(std::move(request), context_);
  } catch (const std::exception& error) {
    return send_failure(error);
  }
  const std::string head = describe(found).SerializeAsString();
  const SharedBytes executable = found.artifact ? found.artifact->hlox : SharedBytes();
  const Descriptor* file = executable.file();
  if (file && channel_.send_file(Frame::done, head, *file, timeout_for(0))) return;
  send(Frame::done, head, executable);
}

std::string FrameServer::fetch_module() try {
  send(Frame::send_module);
  if (channel_.peek(timeout_for(0)).kind != Frame::module) throw Channel::Closed();
  return receive().body;
} catch (const Channel::Closed&) {
  ::shutdown(channel_.socket().get(), SHUT_RDWR);  // What follows may be the middle of a frame.
  throw CallerGaveUp("the caller did not send its module");
}

/// This must never wait, since other callers may need this thread to drive their job. So a client
/// that has not read the last report gets no other.
void FrameServer::send_progress(const v1::Job& job) try {
  int unread = 0;
  ::ioctl(channel_.socket().get(), SIOCOUTQ, &unread);
  if (unread == 0) send(Frame::progress, job.SerializeAsString());
} catch (const Channel::Closed&) {
  throw CallerGaveUp("the caller left");
}

void FrameServer::send_failure(const std::exception& error) {
  send(Frame::failed, protocol::failure_from(error).SerializeAsString());
}

void FrameServer::send(Frame::Kind kind, std::string_view head, std::string_view body) {
  channel_.send(kind, head, body, timeout_for(body.size()));
}

/// Returns a tick that ends a transfer of `bytes` if it is too slow, or if the daemon wants the
/// connection closed.
Channel::Tick FrameServer::timeout_for(size_t bytes) const {
  using Clock = std::chrono::steady_clock;
  const auto allowed = kIdleTimeout + std::chrono::seconds(bytes / kSlowestBytesPerSecond);
  return [this, deadline = Clock::now() + allowed] {
    if (client_.should_close() || Clock::now() > deadline) throw Channel::Closed();
  };
}

}  // namespace hlod::daemon
