#pragma once

// The products of attention. Their operands are blocks in cache, so they need no packing.

#include "runtime/kernels/attention/micro/rows.h"

namespace hlod::attention {
namespace {

constexpr bool kHasManyRegisters = kVectorBytes == 64;
constexpr int kTileVectors = kHasManyRegisters ? 4 : 2;

template <int Height, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Product& p, int64_t row, int64_t column) {
  Floats sums[Height][Vectors];
  const float* a[Height];
  unroll<Height>([&](int i) {
    unroll<Vectors>([&](int v) { sums[i][v] = Floats{}; });
    a[i] = p.a + (row + i) * p.a_row;
    asm("" : "+r"(a[i]));
  });
  const float* b = p.b.data + column;
  const int64_t a_step = p.a_step, b_step = p.b.step;
  int64_t at = 0, left = p.depth;
  do {
    Floats line[Vectors];
    unroll<Vectors>([&](int v) { line[v] = load(b + v * kLanes); });
    unroll<Height>([&](int i) {
      const Floats factor = broadcast(a[i][at]);
      unroll<Vectors>([&](int v) { sums[i][v] = multiply_add(factor, line[v], sums[i][v]); });
    });
    at += a_step;
    b += b_step;
    asm("" : "+r"(at), "+r"(b));  // This stops GCC from recomputing them by multiplying.
  } while (--left != 0);

  asm("" ::: "memory");  // This stops GCC from holding c's addresses in registers early.
  const int64_t c_step = p.c.step;
  float* const c = p.c.data + row * c_step + column;
  if (!p.accumulate) {
    const Floats scale = broadcast(p.scale);
    return unroll<Height>([&](int i) {
      unroll<Vectors>([&](int v) { store(c + i * c_step + v * kLanes, sums[i][v] * scale); });
    });
  }
  unroll<Vectors>([&](int v) {
    const Floats keep = p.keep ? load(p.keep + column + v * kLanes) : broadcast(1.0F);
    unroll<Height>([&](int i) {
      float* const to = c + i * c_step + v * kLanes;
      store(to, multiply_add(load(to), keep, sums[i][v]));
    });
  });
}

/// Takes the tallest tiles that fit in registers, and then shorter ones.
template <int Vectors, int Height = Vectors == kTileVectors ? 6 : 8>
void multiply_strip(const Product& p, int64_t column, int64_t row = 0) {
  for (; row + Height <= p.rows; row += Height) multiply_tile<Height, Vectors>(p, row, column);
  if constexpr (Height > 1) multiply_strip<Vectors, (Height > 4 ? 4 : Height / 2)>(p, column, row);
}

template <int Vectors = kTileVectors>
void multiply_from(const Product& p, int64_t column) {
  constexpr int kWidth = Vectors * kLanes;
  for (; column + kWidth <= p.columns; column += kWidth) multiply_strip<Vectors>(p, column);
  if constexpr (kWidth > kGrain) multiply_from<Vectors - 1>(p, column);
}

void multiply(const Product& product) { multiply_from(product, 0); }

// The products of a few rows are bound by memory. They take four keys at a time, for as many rows
// as there are registers.

constexpr int kRowsAtOnce = kHasManyRegisters ? 4 : 2;

template <int Count>
struct Fixed {};

/// Calls body(first, Fixed<count>) for runs that cover [first, end).
template <int Count, class Body>
void in_runs(int64_t first, int64_t end, const Body& body) {
  for (; first + Count <= end; first += Count) body(first, Fixed<Count>{});
  if constexpr (Count > 1) in_runs<Count - 1>(first, end, body);
}

/// At the end it repeats the last key, whose extra scores the caller ignores.
template <class Reader, int Height>
[[gnu::flatten, gnu::noinline]] void score_run(Matrix queries, const Rows& keys, float scale,
                                               float* scores) {
  for (int64_t key = 0; key < keys.count; key += 4) {
    const char* starts[4];
    Floats sums[Height][4];
    unroll<4>([&](int k) {
      starts[k] = keys.starts[smaller(key + k, keys.count - 1)];
      unroll<Height>([&](int i) { sums[i][k] = Floats{}; });
    });
    Reader::for_each_vector(keys, [&](int64_t j, auto read, int) {
      Floats line[4];
      unroll<4>([&](int k) { line[k] = read(starts[k]); });
      unroll<Height>([&](int i) {
        const Floats query = load(queries.data + i * queries.step + j);
        unroll<4>([&](int k) { sums[i][k] = multiply_add(query, line[k], sums[i][k]); });
      });
    });
    unroll<Height>([&](int i) {
      gemm::transpose_quads(sums[i]);
      const Floats quads = (sums[i][0] + sums[i][1]) + (sums[i][2] + sums[i][3]);
      const Floats four = gemm::sum_quads<float>(quads) * scale;
      __builtin_memcpy(scores + i * kSide + key, &four, 4 * sizeof(float));
    });
  }
}

template <class Reader, int Height, int Keys = 4>
[[gnu::flatten, gnu::noinline]] void mix_run(const float* weights, const Rows& values, Matrix sums,
                                             int64_t key = 0) {
  for (; key + Keys <= values.count; key += Keys) {
    const char* starts[Keys];
    Floats factors[Height][Keys];
    unroll<Keys>([&](int k) {
      starts[k] = values.starts[key + k];
      unroll<Height>([&](int i) { factors[i][k] = broadcast(weights[i * kSide + key + k]); });
    });
    Reader::for_each_vector(values, [&](int64_t j, auto read, int) {
      Floats line[Keys];
      unroll<Keys>([&](int k) { line[k] = read(starts[k]); });
      unroll<Height>([&](int i) {
        float* const to = sums.data + i * sums.step + j;
        Floats sum = factors[i][0] * line[0];
        unroll<Keys>(
            [&](int k) { sum = k == 0 ? sum : multiply_add(factors[i][k], line[k], sum); });
        store(to, load(to) + sum);
      });
    });
  }
  if constexpr (Keys > 1) mix_run<Reader, Height, 1>(weights, values, sums, key);
}

void score_rows(Matrix queries, int64_t rows, const Rows& keys, float scale, float* scores) {
  with_reader(keys.element, [&]<class Reader>(Reader) {
    in_runs<kRowsAtOnce>(0, rows, [&]<int Height>(int64_t row, Fixed<Height>) {
      score_run<Reader, Height>({queries.data + row * queries.step, queries.step}, keys, scale,
                                scores + row * kSide);
    });
  });
}

void mix_rows(const float* weights, int64_t rows, const Rows& values, Matrix sums) {
  with_reader(values.element, [&]<class Reader>(Reader) {
    in_runs<kRowsAtOnce>(0, rows, [&]<int Height>(int64_t row, Fixed<Height>) {
      mix_run<Reader, Height>(weights + row * kSide, values,
                              {sums.data + row * sums.step, sums.step});
    });
  });
}

}  // namespace
}  // namespace hlod::attention
