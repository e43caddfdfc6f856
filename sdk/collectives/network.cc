#include "sdk/collectives/network.h"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "sdk/collectives/failures.h"
#include "sdk/collectives/secret.h"
#include "support/environment.h"

namespace hlod::collectives {
namespace {

/// Two ranks begin an exchange by sending each other a header, which holds the signature of the
/// collective that the sender is in. The data is tagged with that signature too, so it cannot be
/// received by a different collective before the headers have been compared.
constexpr uint64_t kHeaderTag = UINT64_MAX;
constexpr uint64_t kProofTag = UINT64_MAX - 1;

/// The module lies beside libhlod. Its path is resolved when libhlod is loaded, because libhlod's
/// own path may be relative, and the program may change its working directory later.
const std::filesystem::path kGlooModule = [] {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&join_job), &library);
  std::error_code moved_away;
  return std::filesystem::canonical(library.dli_fname, moved_away).parent_path().parent_path() /
         "lib/libhlod_gloo.so";
}();

std::unique_ptr<Transport> open_transport(const Transport::Options& options) {
  // libtorch exports another release of Gloo, which ours must not call. Deep binding also hides a
  // preloaded allocator, so it is used only if those names have been made global.
  const bool has_other_gloo = ::dlsym(RTLD_DEFAULT, "_ZTVN4gloo9transport3tcp4PairE") != nullptr;
  void* module = ::dlopen(kGlooModule.c_str(), RTLD_NOW | (has_other_gloo ? RTLD_DEEPBIND : 0));
  void* open = module ? ::dlsym(module, "hlod_open_transport") : nullptr;
  if (!open) fail(Fault::environment, "several processes need Gloo: {}", ::dlerror());
  try {
    return std::unique_ptr<Transport>(
        reinterpret_cast<decltype(&hlod_open_transport)>(open)(options));
  } catch (const std::exception& error) {
    fail(Fault::environment, "rank {} cannot listen on {}{}: {}", options.rank, options.host,
         options.interface, error.what());
  }
}

bool is_reachable(const char* host) {
  addrinfo* found = nullptr;
  if (::getaddrinfo(host, nullptr, nullptr, &found) != 0) return false;
  std::array<char, NI_MAXHOST> number{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, number.data(), number.size(), nullptr, 0,
                NI_NUMERICHOST);
  ::freeaddrinfo(found);
  const std::string_view address = number.data();
  return !address.starts_with("127.") && address != "::1";
}

std::string first_outward_interface() {
  ifaddrs* all = nullptr;
  ::getifaddrs(&all);
  std::string name;
  for (const ifaddrs* each = all; each && name.empty(); each = each->ifa_next) {
    const bool is_outward = (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
    if (is_outward && each->ifa_addr && each->ifa_addr->sa_family == AF_INET) name = each->ifa_name;
  }
  ::freeifaddrs(all);
  return name;
}

Transport::Options where_to_listen(const Roster& roster) {
  Transport::Options options{.rank = roster.rank, .ranks = roster.ranks, .timeout = timeout()};
  if (roster.on_this_host == roster.ranks) {
    options.host = "127.0.0.1";
  } else if (options.interface = environment_variable("GLOO_SOCKET_IFNAME");
             options.interface.empty()) {
    char name[HOST_NAME_MAX + 1] = {};
    ::gethostname(name, HOST_NAME_MAX);
    // Many systems give their own name a loopback address, which no other host can reach.
    if (!is_reachable(name)) options.interface = first_outward_interface();
    if (options.interface.empty()) options.host = name;
  }
  return options;
}

}  // namespace

/// Runs `step`, and turns an exception from Gloo into an error that names `peer`.
template <class Step>
void Network::with(int peer, const Step& step) const {
  const auto begun = std::chrono::steady_clock::now();
  try {
    step();
  } catch (const std::exception& error) {
    if (std::chrono::steady_clock::now() - begun >= timeout()) fail_unanswered(rank_, peer);
    fail_lost(rank_, peer, fmt::format(" (Gloo: {})", error.what()));
  }
}

Network::Network(const Roster& roster, const AllGather& all_gather) : rank_(roster.rank) {
  const Secret secret = Secret::of_job();
  transport_ = open_transport(where_to_listen(roster));
  // The proofs cover the addresses too, in case an attacker has changed one in transit.
  const std::string addresses = digest_of(connect(roster.ranks, all_gather));
  // A relay may be visible from one end only. A rank sends its second proofs only after it has
  // accepted the first ones, so they tell the other end that both have checked.
  for (const char* round : {"first", "second"}) {
    authenticate(roster.ranks, roster.session + addresses + round, secret);
  }
}

/// Returns the addresses that each rank has announced.
std::vector<std::string> Network::connect(int ranks, const AllGather& all_gather) {
  // A rank has an address for each other rank, and all are of one length.
  std::string own;
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer != rank_) own += transport_->address_for(peer);
  }
  std::vector<std::string> all = gather_checked(all_gather, rank_, own);
  const size_t length = own.size() / std::max(ranks - 1, 1);
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank_) continue;
    if (all.at(peer).size() != own.size()) {
      fail(Fault::environment, "ranks {} and {} have different releases of Gloo", rank_, peer);
    }
    with(peer, [&] {
      transport_->connect(peer, all[peer].substr((rank_ - (rank_ > peer)) * length, length));
    });
  }
  return all;
}

/// Gloo takes whoever connects first, so each end proves that it has the secret before any data
/// moves. A proof covers the address that it is sent from, and so fails if somebody relays it.
void Network::authenticate(int ranks, const std::string& session, const Secret& secret) {
  struct Handshake {
    Transport::Ends ends;
    std::string own_proof;
    std::string their_proof = std::string(kTokenBytes, '\0');
    std::unique_ptr<Transport::Transfer> sending, receiving;
  };
  const auto statement = [&](int from, const std::string& address, int to) {
    return fmt::format("{}: rank {} at {} to rank {}", session, from, address, to);
  };
  std::vector<Handshake> handshakes(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank_) continue;
    Handshake& with_peer = handshakes[peer];
    with_peer.ends = transport_->ends_of(peer);
    with_peer.own_proof = secret.prove(statement(rank_, with_peer.ends.here, peer));
    with(peer, [&] {
      with_peer.receiving =
          transport_->receive(peer, kProofTag, with_peer.their_proof.data(), kTokenBytes);
      with_peer.sending =
          transport_->send(peer, kProofTag, with_peer.own_proof.data(), kTokenBytes);
    });
  }
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer == rank_) continue;
    const Handshake& with_peer = handshakes[peer];
    with(peer, [&] {
      with_peer.receiving->wait();
      with_peer.sending->wait();
    });
    const auto sent_the_proof = [&](const std::string& address) {
      return secret.accepts(statement(peer, address, rank_), with_peer.their_proof);
    };
    if (std::ranges::any_of(with_peer.ends.there, sent_the_proof)) continue;
    fail(Fault::environment, "rank {} did not prove to rank {} that it has the job's secret: {}",
         peer, rank_, secret.advice());
  }
}

void Network::start(Round& round, int peer, const Handover& handover, const std::byte* operand,
                    std::byte* result) {
  const uint64_t& own = handover.signature;
  const size_t bytes = handover.chunk_bytes;
  with(peer, [&] {
    round.headers.push_back(
        {peer, transport_->receive(peer, kHeaderTag, &round.signatures[peer], sizeof own)});
    round.rest.push_back({peer, transport_->send(peer, kHeaderTag, &own, sizeof own)});
    for (const Handover::Move& move : handover.moves(handover.receives, peer)) {
      round.rest.push_back({peer, transport_->receive(peer, own, result + move.to, bytes)});
    }
    for (const Handover::Move& move : handover.moves(handover.sends, peer)) {
      round.rest.push_back({peer, transport_->send(peer, own, operand + move.from, bytes)});
    }
  });
}

void Network::finish(const Round& round, const Handover& handover) {
  for (const Round::Pending& header : round.headers) {
    with(header.peer, [&] { header.transfer->wait(); });
    if (round.signatures.at(header.peer) != handover.signature)
      refuse_other_collective(rank_, header.peer);
  }
  for (const Round::Pending& pending : round.rest)
    with(pending.peer, [&] { pending.transfer->wait(); });
}

}  // namespace hlod::collectives
