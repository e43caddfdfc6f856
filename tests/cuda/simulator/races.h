// Finds races on a block's shared memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hlod::simulator {

/// Two accesses of a byte race if different threads make them with no barrier between, unless both
/// are loads or both are atomic. A shuffle is no barrier: it orders no memory.
class RaceDetector {
 public:
  enum Access { kLoad = 1, kStore = 2, kAtomic = 4 };

  explicit RaceDetector(size_t bytes) : bytes_(bytes) {}

  void pass_barrier() { ++phase_; }

  /// Returns false if the access races with an earlier one.
  bool admit(int thread, size_t first, size_t count, Access access) {
    for (Byte& byte : std::span(bytes_).subspan(first, count)) {
      if (byte.phase != phase_) byte = {phase_, thread};
      if (byte.user != thread) byte.user = kSeveral;
      byte.accesses |= access;
      if (byte.user == kSeveral && byte.accesses != kLoad && byte.accesses != kAtomic) return false;
    }
    return true;
  }

 private:
  static constexpr int kSeveral = -1;

  struct Byte {
    uint64_t phase = 0;  ///< The other fields tell of this phase.
    int user = kSeveral;
    int accesses = 0;
  };

  std::vector<Byte> bytes_;
  uint64_t phase_ = 1;
};

}  // namespace hlod::simulator
