#include "daemon/transport/frames.h"

#include <sys/socket.h>

#include "proto/channel.h"

namespace hlod::daemon {
namespace {

/// A transfer is allowed kIdleTimeout, and one more second for each of this many bytes.
constexpr size_t kSlowestBytesPerSecond = 1 << 20;

bool receives_preface(const Descriptor& socket) {
  std::array<char, kFramesPreface.size()> bytes{};
  ::recv(socket.get(), bytes.data(), bytes.size(), 0);
  return std::ranges::equal(bytes, kFramesPreface);
}

class FrameServer {
 public:
  FrameServer(Descriptor socket, ClientConnection& client, Service& service)
      : channel_(std::move(socket), std::chrono::milliseconds(kTickMilliseconds)),
        client_(client),
        service_(service) {}

  /// Returns or throws Channel::Closed when the connection should end.
  void run() {
    send(Frame::hello);
    for (;;) {
      const auto [kind, head_size, body_size] = channel_.peek(timeout_for(0));
      if (kind != Frame::compile || head_size + body_size > protocol::kLargestRequest) return;
      std::optional<ClientConnection::Request> under_way;
      try {
        under_way.emplace(client_);
      } catch (const Error& refusal) {
        return send_failure(refusal);  // The request stays unread, since it may be large.
      }
      answer(channel_.receive(timeout_for(head_size + body_size)));
    }
  }

 private:
  void answer(Frame frame) {
    Answer found;
    try {
      v1::CompileRequest request;
      if (!request.ParseFromString(frame.head)) {
        fail(Fault::usage, "the head is not a serialized {}", request.GetTypeName());
      }
      request.set_module(std::move(frame.body));
      const auto has_left = [this] { return has_hung_up(channel_.socket().get()); };
      found = service_.compile(std::move(request), {client_.peer(), has_left});
    } catch (const std::exception& error) {
      return send_failure(error);
    }
    send(Frame::done, describe(found).SerializeAsString(),
         found.artifact ? found.artifact->hlox : std::string_view());
  }

  void send_failure(const std::exception& error) {
    send(Frame::failed, protocol::failure_from(error).SerializeAsString());
  }

  void send(Frame::Kind kind, std::string_view head = {}, std::string_view body = {}) {
    channel_.send(kind, head, body, timeout_for(body.size()));
  }

  /// Returns a tick that ends a transfer of `bytes` if it is too slow, or if the daemon wants the
  /// connection closed.
  Channel::Tick timeout_for(size_t bytes) const {
    using Clock = std::chrono::steady_clock;
    const auto allowed = kIdleTimeout + std::chrono::seconds(bytes / kSlowestBytesPerSecond);
    return [this, deadline = Clock::now() + allowed] {
      if (client_.should_close() || Clock::now() > deadline) throw Channel::Closed();
    };
  }

  Channel channel_;
  ClientConnection& client_;
  Service& service_;
};

}  // namespace

void serve_frames(Descriptor socket, ClientConnection& client, Service& service) try {
  // A client that gets no greeting asks again over HTTP, where it is told why it is refused.
  if (client.is_unauthorized() || !receives_preface(socket)) return;
  FrameServer(std::move(socket), client, service).run();
} catch (const Channel::Closed&) {
  return;
}

}  // namespace hlod::daemon
