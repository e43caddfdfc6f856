#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

namespace hlod {

/// One replica's part in an exchange of chunks, which is the one way in which replicas communicate.
struct Handover {
  /// The places of a chunk in its sender's operand and in its reader's result, in bytes.
  struct Move {
    size_t from, to;
  };
  /// By the replica at the other end, which may be this one. Both ends list moves in one order.
  using Moves = std::map<int, std::vector<Move>>;

  /// Equal for exchanges that belong together, even in different executables.
  uint64_t signature = 0;
  size_t chunk_bytes = 0;
  Moves sends, receives;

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
};

}  // namespace hlod
