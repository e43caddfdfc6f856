#include <gloo/transport/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <netdb.h>

#include <cstring>
#include <filesystem>

#include "sdk/collectives/transport.h"

namespace hlod::collectives {
namespace {

namespace transport = gloo::transport;

struct GlooTransfer final : Transport::Transfer {
  GlooTransfer(transport::Context& context, void* data, size_t bytes, bool sends)
      : buffer(context.createUnboundBuffer(data, bytes)), sends(sends) {}

  void wait() override { sends ? buffer->waitSend() : buffer->waitRecv(); }

  std::unique_ptr<transport::UnboundBuffer> buffer;
  bool sends;
};

/// Returns "HOST PORT", or "" if the address is neither IPv4 nor IPv6.
std::string name_of(const sockaddr_storage& address) {
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if ((address.ss_family != AF_INET && address.ss_family != AF_INET6) ||
      ::getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host, sizeof host,
                    port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "";
  }
  // The zone of a link-local address names an interface, which differs between hosts.
  return std::string(host, std::strcspn(host, "%")) + " " + port;
}

/// `get_name` is getsockname or getpeername.
std::string name_of(int socket, decltype(&::getsockname) get_name) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  return get_name(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 ? name_of(address)
                                                                             : "";
}

class GlooTransport final : public Transport {
 public:
  explicit GlooTransport(const Options& options) {
    transport::tcp::attr place;
    place.hostname = options.host;
    place.iface = options.interface;
    context_ = transport::tcp::CreateDevice(place)->createContext(options.rank, options.ranks);
    context_->setTimeout(options.timeout);
    for (int peer = 0; peer < options.ranks; ++peer) {
      if (peer != options.rank) context_->createPair(peer);
    }
  }

  std::string address_for(int peer) override {
    const std::vector<char> bytes = context_->getPair(peer)->address().bytes();
    return {bytes.begin(), bytes.end()};
  }

  void connect(int peer, const std::string& address) override {
    context_->getPair(peer)->connect({address.begin(), address.end()});
  }

  /// Gloo gives only the local address of a connection, so its socket is found by that address.
  Ends ends_of(int peer) override {
    const transport::tcp::Address local(context_->getPair(peer)->address().bytes());
    Ends ends{.here = name_of(local.getSockaddr())};
    for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int socket = std::stoi(open.path().filename());
      if (name_of(socket, ::getsockname) != ends.here) continue;
      ends.there.push_back(name_of(socket, ::getpeername));
    }
    return ends;
  }

  std::unique_ptr<Transfer> send(int peer, uint64_t tag, const void* data, size_t bytes) override {
    auto transfer = std::make_unique<GlooTransfer>(*context_, const_cast<void*>(data), bytes, true);
    transfer->buffer->send(peer, tag);
    return transfer;
  }

  std::unique_ptr<Transfer> receive(int peer, uint64_t tag, void* data, size_t bytes) override {
    auto transfer = std::make_unique<GlooTransfer>(*context_, data, bytes, false);
    transfer->buffer->recv(peer, tag);
    return transfer;
  }

  void close() override {
    for (int peer = 0; peer < context_->size; ++peer) {
      if (peer != context_->rank) context_->getPair(peer)->close();
    }
  }

 private:
  std::shared_ptr<transport::Context> context_;
};

}  // namespace

Transport* hlod_open_transport(const Transport::Options& options) {
  return new GlooTransport(options);
}

}  // namespace hlod::collectives
