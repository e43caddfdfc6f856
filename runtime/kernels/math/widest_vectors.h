#pragma once

// Run-time dispatch of a loop to the best instruction set that the processor has.

#include <cstdint>
#include <type_traits>

#include "runtime/abi/isa.h"

namespace hlod {

// These run a copy of `work` for one instruction set, which the host must have.

template <class Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx512f,avx512vl,avx512bw,avx512dq")]] void with_avx512(
    const Work& work) {
  work();
}

template <class Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx2")]] void with_avx2(const Work& work) {
  work();
}

/// Runs a copy of `work`, and of all that it calls, that was compiled for this machine's widest
/// vectors. Nothing is fused or reordered, so every copy gives the same bits. Each use makes
/// several copies, so keep `work` to inner loops.
template <class Work>
void with_widest_vectors(const Work& work) {
  switch (host_isa()) {
    case Isa::avx512: return with_avx512(work);
    case Isa::avx2: return with_avx2(work);
    case Isa::portable: return work();
  }
}

/// Does the same for loops over `length` numbers of type T, unless they are too short to repay the
/// call. Complex numbers get AVX2 at most. AVX-512 brings multiply-adds with it, and GCC fuses a
/// complex product into those even when it is told to fuse nothing.
template <class T, class Work>
void with_vectors_for(int64_t length, const Work& work) {
  constexpr int64_t kShortestWide = 64;
  if (length < kShortestWide || host_isa() == Isa::portable) return work();
  if constexpr (std::is_arithmetic_v<T>) {
    with_widest_vectors(work);
  } else {
    with_avx2(work);
  }
}

}  // namespace hlod
