#include "sdk/collectives/job.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <filesystem>
#include <mutex>
#include <span>

#include "runtime/cpu/cpu_quota.h"
#include "sdk/collectives/rendezvous.h"
#include "sdk/collectives/secret.h"
#include "sdk/collectives/transport.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/sha256.h"

namespace hlod::collectives {
namespace {

using Clock = std::chrono::steady_clock;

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

/// Returns a text that is equal in processes that share a loopback interface.
std::string network_identity() {
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return fmt::format("{} {}", read_file("/proc/sys/kernel/random/boot_id"), network.st_ino);
}

std::string digest_of(const std::vector<std::string>& texts) {
  Sha256 digest;
  for (const std::string& text : texts) digest.field("rank", text);
  return digest.hex();
}

void check_own(const std::vector<std::string>& all, int rank, const std::string& own) {
  if (all.at(rank) != own) fail(Fault::environment, "another process claims to be rank {}", rank);
}

/// What the ranks learn of each other before they connect. `all_gather` may be open to other
/// users, but a false entry only makes this rank ask for a proof that its author cannot give.
struct Roster {
  Roster(int rank, int ranks, const AllGather& all_gather) {
    const std::string network = sha256_hex(network_identity());
    const std::string user = fmt::format("{} {} ", network, ::geteuid());
    const std::string own = user + make_nonce();
    const std::vector<std::string> all = all_gather(own);
    check_own(all, rank, own);
    const auto starting_with = [&](const std::string& start) {
      return std::ranges::count_if(all, [&](const auto& text) { return text.starts_with(start); });
    };
    neighbours = static_cast<int>(starting_with(network));
    is_one_user_on_one_host = starting_with(user) == ranks;
    session = digest_of(all);
  }

  int neighbours = 0;  ///< How many ranks are on this host, this one included.
  bool is_one_user_on_one_host = false;
  std::string session;  ///< It covers a nonce from every rank, so an old proof cannot be replayed.
};

/// On one host the kernel says which user is at a socket, so rank 0 can hand out a new secret.
Secret secret_for(int rank, int ranks, const Roster& roster) {
  if (!roster.is_one_user_on_one_host) return Secret::of_job();
  const AllGather privately = meet_at("@hlod-job-" + roster.session, rank, ranks);
  return {privately(make_nonce()).front(), "another process may have connected in its place"};
}

Transport::Options where_to_listen(int rank, int ranks, const Roster& roster) {
  Transport::Options options{.rank = rank, .ranks = ranks, .timeout = timeout()};
  if (roster.neighbours == ranks) {
    options.host = "127.0.0.1";
  } else if (options.interface = environment_variable("GLOO_SOCKET_IFNAME");
             options.interface.empty()) {
    char name[HOST_NAME_MAX + 1] = {};
    ::gethostname(name, HOST_NAME_MAX);
    options.host = name;
  }
  return options;
}

class Job final : public Peers {
 public:
  Job(int rank, int ranks, const AllGather& all_gather) : rank_(rank) {
    const Roster roster(rank, ranks, all_gather);
    share_processors(roster.neighbours);
    const Secret secret = secret_for(rank, ranks, roster);
    transport_ = open_transport(where_to_listen(rank, ranks, roster));
    // The proofs cover the addresses too, in case an attacker has changed one in transit.
    const std::string addresses = digest_of(connect(ranks, all_gather));
    // A relay may be visible from one end only. A rank sends its second proofs only after it has
    // accepted the first ones, so they tell the other end that both have checked.
    for (const char* round : {"first", "second"})
      authenticate(ranks, roster.session + addresses + round, secret);
  }

  ~Job() override {
    // Gloo would wait for its thread, which a forked child does not have.
    if (is_forked()) std::ignore = transport_.release();
  }

  void exchange(int, const Handover& handover, const std::byte* operand,
                std::byte* result) override {
    if (is_forked()) refuse("a process forked from rank {} cannot join its collectives", rank_);
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    Round round;
    try {
      start(round, handover, operand, result);
      if (const auto own = handover.receives.find(rank_); own != handover.receives.end()) {
        handover.copy(own->second, operand, result);
      }
      finish(round, handover);
    } catch (...) {
      // The ranks can never be in step again. Closing tells the others before they time out.
      failure_ = std::current_exception();
      transport_->close();
      throw;
    }
  }

 private:
  /// Two ranks begin an exchange by sending each other a header, which holds the signature of the
  /// collective that the sender is in. The data is tagged with that signature too, so it cannot be
  /// received by a different collective before the headers have been compared.
  static constexpr uint64_t kHeaderTag = UINT64_MAX;
  static constexpr uint64_t kProofTag = UINT64_MAX - 1;

  struct Pending {
    int peer;
    std::unique_ptr<Transport::Transfer> transfer;
  };
  struct Round {
    std::map<int, uint64_t> signatures;  ///< By peer.
    std::vector<Pending> headers, rest;
  };

  /// Returns the addresses that each rank has announced.
  std::vector<std::string> connect(int ranks, const AllGather& all_gather) {
    // A rank has an address for each other rank, and all are of one length.
    std::string own;
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank_) own += transport_->address_for(peer);
    }
    std::vector<std::string> all = all_gather(own);
    check_own(all, rank_, own);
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
  void authenticate(int ranks, const std::string& session, const Secret& secret) {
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

  void start(Round& round, const Handover& handover, const std::byte* operand, std::byte* result) {
    for (const Handover::Moves* routes : {&handover.receives, &handover.sends}) {
      for (const auto& route : *routes) {
        if (route.first != rank_) round.signatures[route.first];
      }
    }
    const uint64_t& own = handover.signature;
    const size_t bytes = handover.chunk_bytes;
    const auto moves = [&](const Handover::Moves& routes, int peer) {
      const auto route = routes.find(peer);
      return route == routes.end() || bytes == 0 ? std::span<const Handover::Move>()
                                                 : route->second;
    };
    for (auto& header : round.signatures) {
      const int peer = header.first;
      with(peer, [&] {
        round.headers.push_back(
            {peer, transport_->receive(peer, kHeaderTag, &header.second, sizeof own)});
        round.rest.push_back({peer, transport_->send(peer, kHeaderTag, &own, sizeof own)});
        for (const Handover::Move& move : moves(handover.receives, peer)) {
          round.rest.push_back({peer, transport_->receive(peer, own, result + move.to, bytes)});
        }
        for (const Handover::Move& move : moves(handover.sends, peer)) {
          round.rest.push_back({peer, transport_->send(peer, own, operand + move.from, bytes)});
        }
      });
    }
  }

  void finish(const Round& round, const Handover& handover) {
    for (const Pending& header : round.headers) {
      with(header.peer, [&] { header.transfer->wait(); });
      if (round.signatures.at(header.peer) == handover.signature) continue;
      refuse(
          "ranks {} and {} have reached different collectives; every rank must run the same "
          "ones, on the same shapes, in the same order",
          rank_, header.peer);
    }
    for (const Pending& pending : round.rest) with(pending.peer, [&] { pending.transfer->wait(); });
  }

  /// Runs `step`, and turns an exception from Gloo into an error that names `peer`.
  template <class Step>
  void with(int peer, const Step& step) const {
    const Clock::time_point begun = Clock::now();
    try {
      step();
    } catch (const std::exception& error) {
      if (Clock::now() - begun >= timeout()) {
        fail(Fault::environment, "rank {} did not answer rank {} {}", peer, rank_,
             within_timeout());
      }
      fail(Fault::environment, "rank {} has lost rank {}, which has ended or failed (Gloo: {})",
           rank_, peer, error.what());
    }
  }

  bool is_forked() const { return ::getpid() != process_; }

  const int rank_;
  const pid_t process_ = ::getpid();
  std::unique_ptr<Transport> transport_;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Peers> join_job(int rank, int ranks, const AllGather& all_gather) {
  return std::make_unique<Job>(rank, ranks, all_gather);
}

std::chrono::milliseconds timeout() {
  const std::string text = environment_variable("HLOD_COLLECTIVE_TIMEOUT");
  if (text.empty()) return std::chrono::minutes(5);
  const double seconds = parse_number<double>(text).value_or(0);
  if (!(seconds >= 0.001 && seconds <= 1e6)) {
    fail(Fault::usage, "HLOD_COLLECTIVE_TIMEOUT is '{}': give seconds, from 0.001 to 1000000",
         text);
  }
  return std::chrono::milliseconds(std::llround(seconds * 1000));
}

std::string within_timeout() {
  return fmt::format("within {:g} s (HLOD_COLLECTIVE_TIMEOUT)",
                     std::chrono::duration<double>(timeout()).count());
}

}  // namespace hlod::collectives
