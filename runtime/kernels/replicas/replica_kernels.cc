// The kernels that need to know which replica runs them: exchange, replica-id and the state of rng.
// Their first buffer points to the Replica.

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/replicas/exchange_role.h"
#include "runtime/kernels/replicas/replicas.h"
#include "support/error.h"

namespace hlod {
namespace {

Replica& replica_of(void* const* buffers) { return *static_cast<Replica*>(buffers[0]); }

class Exchange final : public Kernel {
 public:
  explicit Exchange(const proto::Exchange& spec) : roles_(roles_in(spec)) {}

  void run(void* const* buffers, int64_t, int64_t) const override {
    const Replica& self = replica_of(buffers);
    const auto& [handover, zeros] = roles_.at(self.number);
    auto* result = static_cast<std::byte*>(buffers[2]);
    for (const size_t place : zeros) std::memset(result + place, 0, handover.chunk_bytes);
    self.peers->exchange(self.number, handover, static_cast<const std::byte*>(buffers[1]), result);
  }

 private:
  std::vector<ExchangeRole> roles_;
};

class ReplicaId final : public Kernel {
 public:
  void run(void* const* buffers, int64_t, int64_t) const override {
    *static_cast<uint32_t*>(buffers[1]) = replica_of(buffers).number;
  }
};

/// The seed comes from the operating system, because a forked child would repeat a generator of our
/// own.
uint64_t fresh_seed() {
  uint64_t seed = 0;
  if (::getentropy(&seed, sizeof seed) != 0) {
    fail(Fault::environment, "cannot draw a seed for the rng op: {}", std::strerror(errno));
  }
  return seed;
}

class RngState final : public Kernel {
 public:
  explicit RngState(uint32_t site) : site_(site) {}

  void run(void* const* buffers, int64_t, int64_t) const override {
    Replica& self = replica_of(buffers);
    if (!self.seed) self.seed = fresh_seed();
    // A site is one rng instruction, and a visit is one execution of it. An array has fewer than
    // 2^48 elements, so no two sites, visits or replicas share a counter.
    const uint64_t visit = self.rng_visits[site_]++;
    const uint64_t state[] = {*self.seed, static_cast<uint64_t>(self.number) << 48,
                              visit << 25 | site_};
    std::memcpy(buffers[1], state, sizeof state);
  }

 private:
  uint32_t site_;
};

}  // namespace

std::vector<ExchangeRole> roles_in(const proto::Exchange& spec) {
  const int64_t width = spec.result_chunks();
  if (width < 1 || spec.peers_size() % width != 0 || spec.chunks_size() != spec.peers_size()) {
    refuse("the executable is damaged: a collective's table is ill-formed");
  }
  const size_t bytes = spec.chunk_bytes();
  std::vector<ExchangeRole> roles(spec.peers_size() / width,
                                  {.handover = {spec.signature(), bytes}});
  for (int i = 0; i < spec.peers_size(); ++i) {
    const int reader = static_cast<int>(i / width);
    const int peer = spec.peers(i);
    if (peer < -1 || peer >= std::ssize(roles)) {
      refuse("the executable is damaged: it has no replica {}", peer);
    }
    const Handover::Move move{spec.chunks(i) * bytes, i % width * bytes};
    if (peer == -1) {
      roles[reader].zeros.push_back(move.to);
    } else {
      roles[reader].handover.receives[peer].push_back(move);
      roles[peer].handover.sends[reader].push_back(move);
    }
  }
  return roles;
}

std::unique_ptr<Kernel> make_exchange(const proto::Exchange& spec) {
  return std::make_unique<Exchange>(spec);
}

std::unique_ptr<Kernel> make_replica_id() { return std::make_unique<ReplicaId>(); }

std::unique_ptr<Kernel> make_rng_state(const proto::RngState& spec) {
  return std::make_unique<RngState>(spec.site());
}

}  // namespace hlod
