#pragma once

#include <cstdint>

#include "runtime/abi/element_type.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

/// Where compiler and runtime meet. Raise it with any change to what executable.proto's kernels
/// mean, to the numbers of ScalarOp, or to GeneratedFunction.
inline constexpr uint32_t kKernelInterface = 3;
/// Programs from this one on mean what they meant, since later ones only added to them.
inline constexpr uint32_t kOldestKernelInterface = 1;

/// Whether a program is another release's. Without an interface it is only damaged.
constexpr bool is_stale(uint32_t interface) {
  return interface != 0 && (interface < kOldestKernelInterface || interface > kKernelInterface);
}

/// Has the kernel library compute an op of one or two floats, on `count` lanes.
using LibraryFunction = void (*)(void* out, const void* a, const void* b, int64_t count,
                                 ScalarOp op, ElementType type);

using GeneratedFunction = void (*)(void* const* buffers, const uint64_t* immediates, int64_t begin,
                                   int64_t end, LibraryFunction library);

/// Work that is ready to run, cut into independent units. Kernels start no threads: the runtime
/// hands ranges of units to its own. How the units are ranged never changes a result's bits.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Runs units [begin, end). Called from many threads at once.
  virtual void run(void* const* buffers, int64_t begin, int64_t end) const = 0;

  int64_t units() const { return units_; }
  /// A rough cost of all the units on one core, to decide whether threads pay.
  int64_t cycles() const { return cycles_; }

 protected:
  int64_t units_ = 1;
  int64_t cycles_ = 0;
};

}  // namespace hlod
