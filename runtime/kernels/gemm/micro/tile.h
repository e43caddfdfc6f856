#pragma once

// The micro-kernel of the matrix multiply, which computes one tile of the result in registers.

#include "runtime/kernels/gemm/micro/simd.h"
#include "runtime/kernels/gemm/routines.h"

namespace hlod::gemm {
namespace {

/// The steps of k between prefetches, which is about 200 cycles of the widest tile.
constexpr int kFetchPeriod = kVectorBytes == 64 ? 16 : 32;

[[gnu::always_inline]] inline void advance(Fetch& fetch) {
  uintptr_t at = fetch.at;
  for (int64_t lines = fetch.rate; lines > 0; --lines) {
    __builtin_prefetch(reinterpret_cast<const void*>(at), /*write=*/0, /*locality=*/2);
    at += kCacheLine;
    if (at < fetch.row_end) continue;
    fetch.row_end += fetch.row_step;
    at = (fetch.row_end - fetch.row_bytes) & -kCacheLine;
    if (--fetch.rows == 0) lines = fetch.rate = 0;
  }
  fetch.at = at;
}

/// A tile's sums, which stay in registers because every loop over them is unrolled. Each is one
/// chain of multiply-adds in the order of k, whatever the tile's shape.
template <class Arithmetic, int Rows, int Vectors>
class Sums {
 public:
  using T = typename Arithmetic::Element;

  [[gnu::always_inline]] Sums() {
    unroll<Rows>([&](int i) { unroll<Vectors>([&](int v) { sums_[i][v] = Vector<T>{}; }); });
  }

  /// Adds the outer product of a[.][at] and a row of b.
  [[gnu::always_inline]] void add(const T* const (&a)[Rows], int64_t at, const T* b) {
    unroll<Arithmetic::kPasses>([&](int pass) {
      // There are no registers in which to keep the words from one pass to the next.
      if (pass > 0) asm("" : "+r"(at), "+r"(b));
      Vector<T> row[Vectors];
      unroll<Vectors>([&](int v) { row[v] = Arithmetic::right(load(b + v * kLanes<T>), pass); });
      unroll<Rows>([&](int i) {
        const Vector<T> factor = Arithmetic::left(a[i] + at, pass);
        unroll<Vectors>([&](int v) {
          Vector<T> sum = Arithmetic::add_products(factor, row[v], sums_[i][v]);
          // GCC would put off the sums of one pass until the next, and spill their terms.
          if constexpr (Arithmetic::kPasses > 1) asm volatile("" : "+v"(sum));
          sums_[i][v] = sum;
        });
      });
    });
  }

  [[gnu::always_inline]] void write(T* c, int64_t step, int last_lanes, bool accumulate, T sign) {
    if (last_lanes == kLanes<T>) return write<true>(c, step, last_lanes, accumulate, sign);
    write<false>(c, step, last_lanes, accumulate, sign);
  }

 private:
  template <bool Whole>
  [[gnu::always_inline]] void write(T* c, int64_t step, int last_lanes, bool accumulate, T sign) {
    const auto is_whole = [](int v) { return Whole || v < Vectors - 1; };
    unroll<Rows>([&](int i) {
      if (accumulate) {
        unroll<Vectors>([&](int v) {
          const T* from = c + v * kLanes<T>;
          sums_[i][v] = multiply_add(broadcast(sign), sums_[i][v],
                                     is_whole(v) ? load(from) : load(from, last_lanes));
        });
      }
      unroll<Vectors>([&](int v) {
        T* to = c + v * kLanes<T>;
        is_whole(v) ? store(to, sums_[i][v]) : store(to, sums_[i][v], last_lanes);
      });
      c += step;
    });
  }

  Vector<T> sums_[Rows][Vectors];
};

template <class Arithmetic, int Rows, int Vectors, bool Packs = false,
          class T = typename Arithmetic::Element>
[[gnu::flatten]] void multiply_tile(Tile<T>& tile) {
  const T* c = tile.c;
  unroll<Rows>([&](int) {
    unroll<(Vectors * kVectorBytes - 1) / kCacheLine + 1>(
        [&](int line) { __builtin_prefetch(c + line * kCacheLine / sizeof(T)); });
    c += tile.c_step;
  });

  Sums<Arithmetic, Rows, Vectors> sums;
  const T* b = tile.b;
  [[maybe_unused]] T* packed = tile.packed;
  const int64_t a_step = tile.a_step;
  const int64_t b_step = tile.b_step;
  for (int64_t run = 0; run < tile.runs; ++run) {
    const T* a[Rows];
    unroll<Rows>([&](int i) {
      a[i] = tile.a[run * kMostTileRows + i];
      asm("" : "+r"(a[i]));  // One wide load of the pointers would stall on their narrow stores.
    });
    int64_t at = 0;
    for (int64_t left = tile.depth; left > 0;) {
      int64_t steps = left;
      if ((tile.next_a.rate | tile.next_b.rate) != 0) {
        advance(tile.next_a);
        advance(tile.next_b);
        steps = smaller(left, kFetchPeriod);
      }
      left -= steps;
      do {
        sums.add(a, at, b);
        if constexpr (Packs) {
          Vector<T> row[Vectors];
          unroll<Vectors>([&](int v) { row[v] = load(b + v * kLanes<T>); });
          unroll<Vectors>([&](int v) { store(packed + v * kLanes<T>, row[v]); });
          packed += Vectors * kLanes<T>;
        }
        at += a_step;
        b += b_step;
        asm("" : "+r"(at), "+r"(b));  // This stops GCC from recomputing them by multiplying.
      } while (--steps != 0);
    }
  }

  asm("" ::: "memory");  // This stops GCC from holding c's addresses in registers early.
  sums.write(tile.c, tile.c_step, tile.last_lanes, tile.accumulate, tile.sign);
}

}  // namespace
}  // namespace hlod::gemm
