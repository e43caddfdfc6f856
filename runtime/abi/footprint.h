// Refuses a run that could never fit in memory, before it allocates anything.
#pragma once

#include <span>
#include <vector>

#include "runtime/abi/array_type.h"

namespace hlod {

/// The memory that a run allocates for one replica.
class Footprint {
 public:
  /// Scratch buffers of this size are listed in an executable, so that a refusal can name them.
  static constexpr int64_t kLargeBuffer = int64_t{64} << 20;

  Footprint() = default;
  Footprint(std::span<const ArrayType> results, int64_t scratch_bytes,
            std::span<const ArrayType> large_scratch);

  /// Refuses, naming the largest buffers, if this process could never hold so many replicas.
  void check(int replicas) const {
    if (bytes_ * replicas >= kLargeBuffer) check_limit(replicas);
  }

 private:
  struct Buffer {
    ArrayType type;
    int result = -1;  ///< The number of the result, or -1 for scratch.
  };

  void check_limit(int replicas) const;

  double bytes_ = 0;  ///< A sum of sizes may not fit an integer.
  int64_t scratch_bytes_ = 0;
  std::vector<Buffer> largest_;
};

}  // namespace hlod
