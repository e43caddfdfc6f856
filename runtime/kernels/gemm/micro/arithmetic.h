#pragma once

// How a tile multiplies its factors and adds the products. A narrow factor comes as 32-bit words
// of consecutive terms, so all else in the matrix multiply moves it as it would move floats.
//
// A processor with no instruction for such words takes them apart, and adds their terms in several
// passes. That gives the instruction's bits, so a target means the same with it and without it.

#include "runtime/kernels/gemm/micro/simd.h"

namespace hlod::gemm {
namespace {

template <class T>
struct Plain {
  using Element = T;
  static constexpr int kPasses = 1;

  static Vector<T> left(const T* a, int) { return broadcast(*a); }
  static Vector<T> right(Vector<T> b, int) { return b; }
  static Vector<T> add_products(Vector<T> a, Vector<T> b, Vector<T> sums) {
    return multiply_add(a, b, sums);
  }
};

[[maybe_unused]] Words broadcast_word(const void* from) {
  uint32_t word;
  __builtin_memcpy(&word, from, sizeof word);
  Words words = broadcast(word);
  asm("" : "+v"(words));  // GCC would take the word apart first, and broadcast from a register.
  return words;
}

#if defined(__AVX512BF16__)

struct Bf16Pairs {
  using Element = float;
  static constexpr int kPasses = 1;

  static Floats left(const float* a, int) { return reinterpret_cast<Floats>(broadcast_word(a)); }
  static Floats right(Floats b, int) { return b; }
  static Floats add_products(Floats a, Floats b, Floats sums) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

struct ByteQuads : Plain<uint32_t> {
  /// GCC copies the sums to another register and back around this instruction's intrinsic.
  static Words add_products(Words a, Words b, Words sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
};

#else

/// The instruction adds the second product of a pair before the first, and rounds after each.
struct Bf16Pairs : Plain<float> {
  static constexpr int kPasses = 2;

  static Floats left(const float* a, int pass) { return term(broadcast_word(a), pass); }
  static Floats right(Floats b, int pass) { return term(reinterpret_cast<Words>(b), pass); }

 private:
  static Floats term(Words pairs, int pass) {
    return reinterpret_cast<Floats>(pass == 0 ? pairs & 0xffff0000 : pairs << 16);
  }
};

/// Each pass widens two of the four bytes to 16 bits, for which every processor has an instruction.
struct ByteQuads {
  using Element = uint32_t;
  static constexpr int kPasses = 2;

  static Words left(const uint32_t* a, int pass) {
    return broadcast_word(a) >> 8 * pass & 0x00ff00ff;
  }
  static Words right(Words b, int pass) {
    using Shorts [[gnu::vector_size(kVectorBytes)]] = int16_t;
    return reinterpret_cast<Words>(reinterpret_cast<Shorts>(pass == 0 ? b << 8 : b) >> 8);
  }
  static Words add_products(Words a, Words b, Words sums) { return sums + multiply_shorts(a, b); }
};

#endif

}  // namespace
}  // namespace hlod::gemm
