#pragma once

#include <cstdint>

// The interface of attention's vector loops, which micro/ provides once for each instruction set.
// Like gemm/routines.h, this header must hold only data.

namespace hlod::attention {

/// A block of scores has this many floats in each line, and up to this many lines.
inline constexpr int64_t kSide = 64;
/// The rows of the kernels' own buffers are padded to a multiple of this, which is whole vectors.
inline constexpr int64_t kGrain = 16;
inline constexpr int64_t kMostSpans = 16;

enum class Element : uint8_t { f32, bf16, f16, pred };

/// Rows of an operand, in place. Element j of row i is at starts[i] + offset + j * step.
struct Rows {
  Element element;
  int64_t count;
  int64_t length;
  int64_t offset;
  int64_t step;
  int64_t ahead;  ///< What lies this many bytes on will be needed next, and is prefetched.
  const char* starts[kSide];
};

/// Both are NaN if any element is.
struct Extremes {
  float low, high;
};

/// A dense matrix of floats.
struct Matrix {
  float* data;
  int64_t step;
};

/// c = a * b, where a[i, k] is at a + i * a_row + k * a_step. `columns` is a multiple of kGrain.
struct Product {
  const float* a;
  int64_t a_row, a_step;
  Matrix b, c;
  int64_t rows, columns, depth;
  float scale = 1;              ///< Multiplies a product that does not accumulate.
  bool accumulate = false;      ///< Add to c, rather than overwrite it.
  const float* keep = nullptr;  ///< If given, each column of c is first multiplied by its element.
};

/// The online softmax of some rows: the largest score so far, and the sum of exp(score - peak).
struct Softmax {
  alignas(64) float peak[kSide];
  float total[kSide];
  float keep[kSide];  ///< By what the last block's new peak has shrunk the earlier weights.
};

struct Routines {
  /// Converts to floats, and pads each row with zeros.
  void (*widen)(const Rows& from, Matrix to);
  /// Gives those of each `span` columns, of which there are up to kMostSpans.
  void (*extremes)(const Rows& rows, int64_t span, Extremes* each);
  /// Both sizes are those of `from`, and are rounded up to multiples of kGrain.
  void (*transpose)(Matrix from, int64_t rows, int64_t columns, Matrix to);
  void (*multiply)(const Product& product);

  /// to = from * factor, on exactly `count` floats.
  void (*scale)(const float* from, float factor, int64_t count, float* to);
  /// to = to * keep + from, on whole vectors.
  void (*blend)(const float* from, float keep, int64_t count, float* to);
  /// Sets `to` to `fill` wherever the mask is zero, on whole vectors.
  void (*hide)(const float* mask, float fill, int64_t count, float* to);

  /// Turns a block's scores into weights, and updates the softmax of each of `width` lanes.
  void (*weigh)(float* scores, int64_t lines, int64_t width, Softmax& softmax);
  /// Turns scores into their final weights, and those weights' gradients into those of q . k.
  void (*weigh_backward)(float* scores, float* gradients, int64_t lines, int64_t width,
                         const float* log_total, const float* along, float scale);

  // These serve a few rows. Their blocks have a line for each row and a lane for each key, and they
  // read the keys and values in place.
  void (*score_rows)(Matrix queries, int64_t rows, const Rows& keys, float scale, float* scores);
  void (*weigh_rows)(float* scores, int64_t rows, Softmax& softmax);
  /// Adds the weighted values to `sums`.
  void (*mix_rows)(const float* weights, int64_t rows, const Rows& values, Matrix sums);
};

extern const Routines portable_routines, avx2_routines, avx512_routines;

}  // namespace hlod::attention
