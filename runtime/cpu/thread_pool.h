// The one pool of threads that runs kernels, and that the compiler generates code on.
#pragma once

#include <cstdint>

namespace hlod {

/// How many threads share a parallel_for, the caller included. Outside with_threads, that is
/// HLOD_THREADS if it is set, else the processors that the affinity mask and the cgroup's quota
/// allow. Both are read at the first call.
int thread_count();

/// The threads that a caller wants its work done on.
struct Threads {
  int count = 0;  ///< Zero leaves the count as it is. HLOD_THREADS is an upper limit.
  /// Unless it is null, its threads take the place of the pool's. See hlod_lender in hlod.h.
  void (*lend)(void (*work)(void* task, int32_t thread), void* task, int32_t count) = nullptr;
};

namespace detail {
using Task = void (*)(const void* body);
void with_threads(Threads threads, Task task, const void* body);
using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end);
void parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* body);
}  // namespace detail

/// Calls body(), whose calls of parallel_for then use `threads`. The pool grows if it has fewer.
/// Do not call it under FlushDenormals: threads that the lender starts would inherit that mode.
template <class F>
void with_threads(Threads threads, const F& body) {
  detail::with_threads(
      threads, [](const void* erased) { (*static_cast<const F*>(erased))(); }, &body);
}

/// Calls body(begin, end) on disjoint ranges that cover [0, count), under FlushDenormals. No range
/// is shorter than `grain` unless it is the only one. An exception in `body` reaches the caller
/// once no thread is inside `body` any more; ranges not yet begun are dropped.
///
/// The caller works too, and each thread claims a range only when it is ready to run it. So a
/// worker that is asleep or descheduled delays nothing unless it holds a range. Each thread begins
/// with the same share of [0, count) in every call, where its cache still has what it wrote in the
/// last. Nested and concurrent calls share the pool's threads. A forked child starts a pool of its
/// own.
template <class F>
void parallel_for(int64_t count, int64_t grain, const F& body) {
  const auto call = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const F*>(erased))(begin, end);
  };
  detail::parallel_for(count, grain, call, &body);
}

}  // namespace hlod
