#pragma once

// The steps that Cholesky, LU and triangular solves are made of. Each of those cuts its matrix in
// half recursively, so that most of its arithmetic is in the micro-kernels of the matrix multiply.
//
// A step shares itself among the threads if it is large and the pool is free, which it is unless a
// batch is being shared. The order of each element's arithmetic depends on the shapes alone.

#include <cstdint>

#include "runtime/abi/isa.h"
#include "runtime/abi/kernel.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/kernels/linalg/view.h"

namespace hlod::math {

enum class Part { whole, lower, upper };

/// Computes c -= a * b, in the whole of c or in its lower triangle. Each matrix is row-major or
/// column-major, except that a triangle is row-major. T is float or double.
template <class T>
void subtract_product(Isa isa, View<T> c, View<T> a, View<T> b, Part part = Part::whole);

/// A triangle of a square matrix. The rest of the matrix is never read.
template <class T>
struct Triangle {
  View<T> matrix;
  Part part;
  bool has_unit_diagonal = false;
};

/// Replaces x, which is row-major or column-major, with t^-1 x.
template <class T>
void solve(Isa isa, const Triangle<T>& t, View<T> x);

/// Returns where to cut `size` rows or columns in two, so that the pieces fill whole vectors.
inline int64_t half_of(int64_t size) {
  const int64_t grain = size > 128 ? 32 : size > 16 ? 16 : 8;
  return (size / 2 + grain - 1) / grain * grain;
}

/// Calls work(n) with `n` as a constant, so that the loops of a tiny problem unroll. Returns false,
/// and calls nothing, if the problem is larger or is complex.
template <class T, class Work>
[[gnu::flatten]] bool if_tiny(int64_t n, const Work& work) {
  if constexpr (std::is_floating_point_v<T>) {
    switch (n) {
      case 1: return work(std::integral_constant<int64_t, 1>()), true;
      case 2: return work(std::integral_constant<int64_t, 2>()), true;
      case 3: return work(std::integral_constant<int64_t, 3>()), true;
      case 4: return work(std::integral_constant<int64_t, 4>()), true;
      default: break;
    }
  }
  return false;
}

/// A kernel for a batch of problems that can each use several threads. A unit of work is one
/// problem, unless they are large and too few to keep the threads equally busy. Then it is all of
/// them, which leaves the pool to their steps.
class BatchKernel : public Kernel {
 public:
  void run(void* const* buffers, int64_t begin, int64_t end) const final {
    run_problems(buffers, begin * per_unit_, end * per_unit_);
  }

 protected:
  BatchKernel(int64_t batch, int64_t cycles_each) {
    constexpr int64_t kLargeCycles = 500'000;
    const int threads = thread_count();
    if (cycles_each > kLargeCycles && batch < 4 * threads && batch % threads != 0)
      per_unit_ = batch;
    units_ = batch / per_unit_;
    cycles_ = batch * cycles_each;
  }

 private:
  virtual void run_problems(void* const* buffers, int64_t begin, int64_t end) const = 0;

  int64_t per_unit_ = 1;
};

}  // namespace hlod::math
