#pragma once

// How replicas communicate. The compiler reduces every collective to local ops and exchanges, in
// which replicas send each other chunks of an array.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <vector>

namespace hlod {

/// One replica's part in an exchange: the chunks that it sends, and those that it receives.
struct Handover {
  /// The places of a chunk in its sender's operand and in its reader's result, in bytes.
  struct Move {
    size_t from, to;
  };
  /// The key is the replica at the other end, which may be this one. Both ends list the moves in
  /// the same order.
  using Moves = std::map<int, std::vector<Move>>;

  /// This is equal for exchanges that belong together, even in different executables.
  uint64_t signature = 0;
  size_t chunk_bytes = 0;
  Moves sends, receives;

  /// The moves among `routes` that carry any bytes to or from `peer`.
  std::span<const Move> moves(const Moves& routes, int peer) const {
    const auto route = routes.find(peer);
    return route == routes.end() || chunk_bytes == 0 ? std::span<const Move>() : route->second;
  }

  void copy(const std::vector<Move>& moves, const std::byte* operand, std::byte* result) const {
    for (const auto [from, to] : moves) std::memcpy(result + to, operand + from, chunk_bytes);
  }
};

/// The other replicas of a run: threads of this process, or other processes.
class Peers {
 public:
  virtual ~Peers() = default;

  /// Returns once `result` is filled and `operand` is no longer needed. Throws if a peer has
  /// failed, or has reached another collective.
  virtual void exchange(int self, const Handover& handover, const std::byte* operand,
                        std::byte* result) = 0;

  /// Whether an exchange mostly waits for a network, so that other steps should run meanwhile.
  virtual bool are_remote() const { return false; }
  /// Whether they all run in this process, and so can use each other's addresses.
  virtual bool are_threads() const { return false; }
};

}  // namespace hlod
