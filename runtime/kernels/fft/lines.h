#pragma once

// How an FFT holds its data. A line is one sequence to transform, and vectors run across a bundle
// of lines, or else along a single one.

#include <algorithm>
#include <complex>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/cpu/memory.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod::fourier {

/// A full bundle has this many lines.
template <class R>
inline constexpr int64_t kLanes = 64 / sizeof(R);

/// Complex numbers stored as separate arrays of real and imaginary parts, so that vector arithmetic
/// needs no shuffles.
template <class R>
struct Planes {
  R* real;
  R* imag;

  std::complex<R> operator[](int64_t i) const { return {real[i], imag[i]}; }
  void set(int64_t i, std::complex<R> z) const {
    real[i] = z.real();
    imag[i] = z.imag();
  }
  Planes operator+(int64_t i) const { return {real + i, imag + i}; }
};

/// A list of constants.
template <class R>
class Table {
 public:
  void add(std::complex<R> z) {
    real_.push_back(z.real());
    imag_.push_back(z.imag());
  }
  Planes<R> planes() const { return {const_cast<R*>(real_.data()), const_cast<R*>(imag_.data())}; }

 private:
  std::vector<R> real_, imag_;
};

/// A thread's bundle of lines, interleaved, and a second buffer of the same size.
template <class R>
struct Lines {
  Lines(int64_t size, int64_t most_lanes) : lanes(most_lanes) {
    // Planes a power of two apart would crowd into the same few sets of the cache.
    const int64_t plane = (size * lanes + 15) / 16 * 16 + 80;
    memory = allocate(4 * plane * sizeof(R));
    R* const start = reinterpret_cast<R*>(memory.get());
    data = {start, start + plane};
    spare = data + 2 * plane;
  }

  int64_t lanes;
  Memory memory;
  Planes<R> data, spare;
};

/// Calls `visit(i, at, lanes)` for element i of each of `lanes` interleaved lines, which lies at
/// `at`. The calls must be independent.
template <class Visit>
void for_each_element(int64_t count, int64_t lanes, const Visit& visit) {
  with_widest_vectors([&] {
    const Visit each = visit;
    if (lanes == 1) {
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) each(i, i, 1);
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
#pragma GCC ivdep
      for (int64_t j = 0; j < lanes; ++j) each(i, i * lanes + j, lanes);
    }
  });
}

/// The dense rows of a matrix of reals. The even and the odd ones may be in different arrays, so
/// that planes can be the transpose of complex numbers whose parts lie side by side.
template <class R>
struct Rows {
  Rows(R* start, int64_t step) : pair{start, start + step}, pair_step(2 * step) {}
  Rows(Planes<R> planes, int64_t step) : pair{planes.real, planes.imag}, pair_step(step) {}

  R* operator[](uint64_t row) const {
    return (row % 2 == 0 ? pair.real : pair.imag) + row / 2 * pair_step;
  }

  Planes<R> pair;
  int64_t pair_step;
};

/// Transposes each 2 by 2 group of blocks of kBlock by kBlock, and then does so for larger blocks.
template <int kBlock, int... kLane, class Row, int kSide>
void swap_blocks(Row (&rows)[kSide]) {
#pragma GCC unroll 16
  for (int k = 0; k < kSide; ++k) {
    if (k & kBlock) continue;
    const Row a = rows[k], b = rows[k + kBlock];
    rows[k] = __builtin_shufflevector(a, b, (kLane & kBlock ? kSide + kLane - kBlock : kLane)...);
    rows[k + kBlock] =
        __builtin_shufflevector(a, b, (kLane & kBlock ? kSide + kLane : kLane + kBlock)...);
  }
  if constexpr (2 * kBlock < kSide) swap_blocks<2 * kBlock, kLane...>(rows);
}

/// Transposes the square that begins at row i and column j of `from`, and has a row for each of
/// `kLane`.
template <class R, int... kLane>
void transpose_square(Rows<R> from, Rows<R> to, int64_t i, int64_t j,
                      std::integer_sequence<int, kLane...>) {
  constexpr int kSide = sizeof...(kLane);
  typedef R Row [[gnu::vector_size(kSide * sizeof(R))]];
  const R* const sources[] = {from[i] + j, from[i + 1] + j};
  R* const targets[] = {to[j] + i, to[j + 1] + i};
  Row rows[kSide];
  (std::memcpy(&rows[kLane], sources[kLane % 2] + kLane / 2 * from.pair_step, sizeof(Row)), ...);
  swap_blocks<1, kLane...>(rows);
  (std::memcpy(targets[kLane % 2] + kLane / 2 * to.pair_step, &rows[kLane], sizeof(Row)), ...);
}

/// Covers the matrix with squares. The last in each direction may overlap the one before.
template <int kSide, class R>
void transpose_squares(Rows<R> from, Rows<R> to, int64_t rows, int64_t columns) {
  // The long rows may be a power of two apart, and so compete for one set of the cache. Each cache
  // line of theirs is therefore finished before the next is begun.
  constexpr auto kLanesOfSquare = std::make_integer_sequence<int, kSide>{};
  const auto cover = [](int64_t along, int64_t across, const auto& square) {
    const auto stretch = [&](int64_t first, int64_t length) {
      for (int64_t a = 0; a < across; a += kSide) {
#pragma GCC unroll 4
        for (int64_t b = 0; b < length; b += kSide) square(std::min(a, across - kSide), first + b);
      }
    };
    const int64_t whole = along / kLanes<R> * kLanes<R>;
    for (int64_t first = 0; first < whole; first += kLanes<R>) stretch(first, kLanes<R>);
    for (int64_t first = whole; first < along; first += kSide) {
      stretch(std::min(first, along - kSide), kSide);
    }
  };
  if (rows < columns) {
    cover(columns, rows,
          [=](int64_t i, int64_t j) { transpose_square(from, to, i, j, kLanesOfSquare); });
  } else {
    cover(rows, columns,
          [=](int64_t j, int64_t i) { transpose_square(from, to, i, j, kLanesOfSquare); });
  }
}

/// `from` has the given rows and columns. One of those counts is small.
template <class R>
[[gnu::flatten]] void transpose(Rows<R> from, Rows<R> to, int64_t rows, int64_t columns) {
  constexpr int kNarrowSide = 16 / sizeof(R);
  const int64_t shorter = std::min(rows, columns);
  if (shorter >= kLanes<R> && host_isa() == Isa::avx512) {
    return with_avx512([=] { transpose_squares<kLanes<R>>(from, to, rows, columns); });
  }
  if (shorter >= 2 * kNarrowSide && host_isa() != Isa::portable) {
    return with_avx2([=] { transpose_squares<2 * kNarrowSide>(from, to, rows, columns); });
  }
  if (shorter >= kNarrowSide) return transpose_squares<kNarrowSide>(from, to, rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[j][i] = from[i][j];
  }
}

}  // namespace hlod::fourier
