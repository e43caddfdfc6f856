#pragma once

// Run-time dispatch of a loop to the best instruction set that the processor has.

#include <cstdint>

#include "runtime/abi/isa.h"

namespace hlod {
namespace detail {

template <class Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx512f,avx512vl,avx512bw,avx512dq")]] void with_avx512(
    const Work& work) {
  work();
}

template <class Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx2")]] void with_avx2(const Work& work) {
  work();
}

}  // namespace detail

/// Runs a copy of `work`, and of all that it calls, that was compiled for this machine's widest
/// vectors. Nothing is fused or reordered, so every copy gives the same bits. Each use makes
/// several copies, so keep `work` to inner loops.
template <class Work>
void with_widest_vectors(const Work& work) {
  switch (host_isa()) {
    case Isa::avx512: return detail::with_avx512(work);
    case Isa::avx2: return detail::with_avx2(work);
    case Isa::portable: return work();
  }
}

/// Does the same for loops over `length` elements, unless they are too short to repay the call.
template <class Work>
void with_vectors_for(int64_t length, const Work& work) {
  constexpr int64_t kShortestWide = 64;
  length < kShortestWide ? work() : with_widest_vectors(work);
}

}  // namespace hlod
