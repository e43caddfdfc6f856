// The kernel interface: what the compiler may assume about the runtime that will run its output.
#pragma once

#include <cstdint>

#include "runtime/abi/element_type.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

/// The version of the interface. Raise it with any change to what the kernels of executable.proto
/// or cuda.proto mean, to the numbers of ScalarOp, or to generated.h.
inline constexpr uint32_t kKernelInterface = 7;

/// Whether a program is for another version, so that its module must be compiled again. A program
/// that names no version is not stale but damaged.
constexpr bool is_stale(uint32_t interface) {
  return interface != 0 && interface != kKernelInterface;
}

/// A kernel that is ready to run on the CPU.
///
/// Its work is cut into units, which are the smallest pieces that can run independently, such as
/// the rows of a reduction or the tiles of a product. The runtime hands ranges of units to its
/// threads. The choice of ranges never changes the bits of a result.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Runs the units [begin, end). Many threads call it at once.
  virtual void run(void* const* buffers, int64_t begin, int64_t end) const = 0;

  /// Runs the parts [begin, end) of work that is cut into `parts` equal parts, for a pipeline. The
  /// compiler knows how the work may be cut: see compiler/plan/plan.h.
  virtual void run_parts(void* const* buffers, int64_t begin, int64_t end, int64_t parts) const {
    run(buffers, begin * (units_ / parts), end * (units_ / parts));
  }

  int64_t units() const { return units_; }
  /// A rough cost of all the units on one core, which decides whether more threads would pay.
  int64_t cycles() const { return cycles_; }
  /// About how many threads one unit keeps busy, if it calls parallel_for itself.
  int64_t threads_per_unit() const { return threads_per_unit_; }

 protected:
  int64_t units_ = 1;
  int64_t cycles_ = 0;
  int64_t threads_per_unit_ = 1;
};

}  // namespace hlod
