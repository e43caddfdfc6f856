#pragma once

// The elementwise work on a block of scores.

#include "runtime/abi/elementary.h"
#include "runtime/kernels/attention/micro/rows.h"

namespace hlod::attention {
namespace {

struct Vectors {
  using Native = float;
  using Real = Floats;
  using Bits = attention::Bits;

  static Real real(float value) { return broadcast(value); }
  static Bits bits(uint32_t value) { return Bits{} + value; }
  static Bits bits_of(Real value) { return reinterpret_cast<Bits>(value); }
  static Real from_bits(Bits value) { return reinterpret_cast<Real>(value); }
  static Real select(Integers condition, Real yes, Real no) { return condition ? yes : no; }
  static Real multiply_add(Real a, Real b, Real c) { return gemm::multiply_add(a, b, c); }
};

Floats exp(Floats x) { return Elementary<Vectors>({}).exp(x); }
/// For a score less its peak.
Floats decay(Floats x) { return Elementary<Vectors>({}).exp_of_nonpositive(x); }

[[gnu::flatten]] void scale(const float* from, float factor, int64_t count, float* to) {
  gemm::for_each_vector<float>(
      count, [&](int64_t j, auto load, auto store) { store(to + j, load(from + j) * factor); });
}

void blend(const float* from, float keep, int64_t count, float* to) {
  for (int64_t j = 0; j < count; j += kLanes) {
    store(to + j, multiply_add(load(to + j), broadcast(keep), load(from + j)));
  }
}

void hide(const float* mask, float fill, int64_t count, float* to) {
  for (int64_t j = 0; j < count; j += kLanes) {
    store(to + j, load(mask + j) != 0 ? load(to + j) : broadcast(fill));
  }
}

// A NaN never becomes a peak. It reaches the total and the result through its own weight.

[[gnu::flatten]] void weigh(float* scores, int64_t lines, int64_t width, Softmax& softmax) {
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    float* const column = scores + lane;
    const Floats before = load(softmax.peak + lane);
    Floats peaks[4] = {before, before, before, before};
    for (int64_t j = 0; j < lines; j += 4) {
      unroll<4>([&](int k) {
        peaks[k] = greater(load(column + smaller(j + k, lines - 1) * kSide), peaks[k]);
      });
    }
    const Floats peak = greater(greater(peaks[0], peaks[1]), greater(peaks[2], peaks[3]));
    Floats sum{};
    for (int64_t j = 0; j < lines; ++j) {
      const Floats weight = decay(load(column + j * kSide) - peak);
      store(column + j * kSide, weight);
      sum += weight;
    }
    const Floats keep = decay(before - peak);
    store(softmax.peak + lane, peak);
    store(softmax.total + lane, multiply_add(load(softmax.total + lane), keep, sum));
    store(softmax.keep + lane, keep);
  }
}

[[gnu::flatten]] void weigh_rows(float* scores, int64_t rows, Softmax& softmax) {
  for (int64_t i = 0; i < rows; ++i) {
    float* const line = scores + i * kSide;
    const Floats before = broadcast(softmax.peak[i]);
    Floats peaks = before, sums{};
    for (int64_t j = 0; j < kSide; j += kLanes) peaks = greater(load(line + j), peaks);
    const float peak = fold(peaks, [](float a, float b) { return a > b ? a : b; });
    for (int64_t j = 0; j < kSide; j += kLanes) {
      const Floats weights = decay(load(line + j) - peak);
      store(line + j, weights);
      sums += weights;
    }
    softmax.peak[i] = peak;
    softmax.keep[i] = decay(before - peak)[0];
    softmax.total[i] =
        softmax.total[i] * softmax.keep[i] + fold(sums, [](float a, float b) { return a + b; });
  }
}

[[gnu::flatten]] void weigh_backward(float* scores, float* gradients, int64_t lines, int64_t width,
                                     const float* log_total, const float* along, float scale) {
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    const Floats shift = load(log_total + lane), mean = load(along + lane);
    for (int64_t at = lane; at < lines * kSide; at += kSide) {
      const Floats weight = exp(load(scores + at) - shift);
      store(scores + at, weight);
      store(gradients + at, weight * (load(gradients + at) - mean) * scale);
    }
  }
}

}  // namespace
}  // namespace hlod::attention
