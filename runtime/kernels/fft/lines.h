#pragma once

// How an FFT holds its data. A line is one sequence to transform, and vectors run across a bundle
// of lines, or else along a single one.

#include <algorithm>
#include <complex>
#include <cstdint>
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

  /// `even` must be even.
  R* row(int64_t even, int more) const {
    return (more % 2 == 0 ? pair.real : pair.imag) + (even / 2 + more / 2) * pair_step;
  }

  Planes<R> pair;
  int64_t pair_step;
};

/// Transposes the square of 16 bytes a side that begins at row i and column j of `from`.
template <class R>
void transpose_square(Rows<R> from, Rows<R> to, int64_t i, int64_t j) {
  typedef R Quad [[gnu::vector_size(16), gnu::aligned(sizeof(R))]];
  const auto in = [&](int row) -> Quad { return *reinterpret_cast<Quad*>(from.row(i, row) + j); };
  const auto out = [&](int row, Quad v) { *reinterpret_cast<Quad*>(to.row(j, row) + i) = v; };
  const Quad a = in(0), b = in(1);
  if constexpr (sizeof(R) == 8) {
    out(0, __builtin_shufflevector(a, b, 0, 2));
    out(1, __builtin_shufflevector(a, b, 1, 3));
  } else {
    const Quad c = in(2), d = in(3);
    const auto finish = [&](int row, Quad ab, Quad cd) {
      out(row, __builtin_shufflevector(ab, cd, 0, 1, 4, 5));
      out(row + 1, __builtin_shufflevector(ab, cd, 2, 3, 6, 7));
    };
    finish(0, __builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(c, d, 0, 4, 1, 5));
    finish(2, __builtin_shufflevector(a, b, 2, 6, 3, 7), __builtin_shufflevector(c, d, 2, 6, 3, 7));
  }
}

/// `from` has the given rows and columns. One of those counts is small.
template <class R>
[[gnu::flatten]] void transpose(Rows<R> from, Rows<R> to, int64_t rows, int64_t columns) {
  constexpr int64_t kSide = 16 / sizeof(R), kStretch = 2 * kLanes<R>;
  const int64_t whole_rows = rows / kSide * kSide, whole_columns = columns / kSide * kSide;
  // The long rows may be a power of two apart, and so compete for one set of the cache. Each cache
  // line of theirs is therefore finished before the next is begun.
  const auto squares = [](int64_t along, int64_t across, const auto& square) {
    for (int64_t first = 0; first < along; first += kStretch) {
      const int64_t last = std::min(first + kStretch, along);
      for (int64_t a = 0; a < across; a += kSide) {
        for (int64_t b = first; b < last; b += kSide) square(a, b);
      }
    }
  };
  if (rows < columns) {
    squares(whole_columns, whole_rows,
            [=](int64_t i, int64_t j) { transpose_square(from, to, i, j); });
  } else {
    squares(whole_rows, whole_columns,
            [=](int64_t j, int64_t i) { transpose_square(from, to, i, j); });
  }
  for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to.row(j & -2, j & 1)[i] = from.row(i & -2, i & 1)[j];
    }
  }
}

}  // namespace hlod::fourier
