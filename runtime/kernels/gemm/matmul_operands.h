#pragma once

// The operands of a proto::Matmul, in the forms that a Gemm takes.

#include <cstring>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/gemm/gemm.h"
#include "support/error.h"

namespace hlod::gemm {

inline void check_sizes(const proto::Matmul& spec) {
  const auto positive = [](int64_t size) { return size > 0; };
  if (std::min({spec.m(), spec.n(), spec.k()}) < 1 ||
      !std::ranges::all_of(spec.batch(), positive)) {
    refuse("a matrix product has a size that is not positive");
  }
  constexpr std::string_view kWhat = "a matrix product";
  int64_t products = checked_product(kWhat, {spec.m(), spec.n(), spec.k()});
  for (const int64_t size : spec.batch()) products = checked_product(kWhat, {products, size});
}

/// One operand of the product, seen as a [k, m] or [k, n] matrix for each batch index.
template <class T>
class Operand {
 public:
  static Operand left(const proto::Matmul& spec) {
    return {spec,
            spec.a(),
            0,
            {nullptr, spec.a().column_stride(), spec.a().row_stride(), spec.k(), spec.m()}};
  }
  static Operand right(const proto::Matmul& spec) {
    return {spec,
            spec.b(),
            1,
            {nullptr, spec.b().row_stride(), spec.b().column_stride(), spec.k(), spec.n()}};
  }

  const Matrix<T>& shape() const { return shape_; }

  Matrix<T> at(void* const* buffers, int64_t batch) const {
    int64_t offset = offset_;
    for (size_t i = axes_.size() - 1; i > 0; --i) {
      offset += batch % axes_[i].size * axes_[i].stride;
      batch /= axes_[i].size;
    }
    Matrix<T> matrix = shape_;
    matrix.data = static_cast<const T*>(buffers[buffer_]) + offset + batch * axes_[0].stride;
    return matrix;
  }

 private:
  struct Axis {
    int64_t size, stride;
  };

  Operand(const proto::Matmul& spec, const proto::Matmul::Operand& operand, int buffer,
          Matrix<T> shape)
      : buffer_(buffer), offset_(operand.offset()), shape_(shape) {
    if (operand.batch_strides_size() != spec.batch_size()) {
      refuse("a matrix product has {} batch dimensions, and an operand with {} batch strides",
             spec.batch_size(), operand.batch_strides_size());
    }
    for (int i = 0; i < spec.batch_size(); ++i) {
      if (spec.batch(i) > 1) axes_.push_back({spec.batch(i), operand.batch_strides(i)});
    }
    if (axes_.empty()) axes_.push_back({1, 0});
    // An axis of one element counts as contiguous.
    if (shape_.depth == 1) shape_.depth_step = 1;
    if (shape_.columns == 1) shape_.column_step = 1;
    checked_product("a matrix", {shape_.depth, magnitude(shape_.depth_step)});
    checked_product("a matrix", {shape_.columns, magnitude(shape_.column_step)});
  }

  int buffer_;
  int64_t offset_;
  Matrix<T> shape_;
  std::vector<Axis> axes_;
};

inline int64_t batch_count(const proto::Matmul& spec) {
  int64_t count = 1;
  for (const int64_t size : spec.batch()) count *= size;
  return count;
}

/// The left operand of a Gemm, for a strided matrix.
template <class T>
class MatrixRows {
 public:
  MatrixRows(const Matrix<T>& a, const T* next, const Split& slices, bool packs,
             Workspace<T>& workspace)
      : whole_(a), next_(next), slices_(slices), packs_(packs), workspace_(workspace) {}

  int64_t slices() const { return slices_.count(); }
  Range slice(int64_t index) const { return slices_[index]; }
  void enter(int64_t slice) { a_ = submatrix(whole_, slices_[slice], {0, whole_.columns}); }

  Matrix<T> source(Range depth, Range rows, bool of_next_product) const {
    Matrix<T> a = whole_;
    if (of_next_product && next_) a.data = next_;
    return submatrix(a, depth, rows);
  }

  void point(const Split& strips, int64_t strip, Tile<T>& tile) {
    const Range rows = strips[strip];
    const T* first = a_.data + rows.begin * a_.column_step;
    tile.a_step = a_.depth_step;
    if (packs_) {
      if (strip % kBandStrips == 0) pack(strips, strip);
      first = workspace_.left + strip % kBandStrips * kPackedStrip;
      tile.a_step = kMostTileRows;
    }
    for (int64_t i = 0; i < rows.size(); ++i) workspace_.pointers[i] = first + i * a_.column_step;
    tile.a = workspace_.pointers;
    tile.runs = 1;
    tile.depth = a_.depth;
  }

 private:
  /// Packs a band of strips as [strip][k][kMostTileRows], which uses whole cache lines of a.
  void pack(const Split& strips, int64_t first) {
    const Matrix<T> a = a_;
    T* const packed = workspace_.left;
    const int64_t end = std::min(first + kBandStrips, strips.count());
    int64_t starts[kBandStrips];
    int64_t whole = 0;
    for (int64_t i = 0; first + i < end; ++i) {
      starts[i] = strips.start(first + i);
      if (starts[i] + kMostTileRows <= a.columns) ++whole;
    }
    for (int64_t k = 0; k < a.depth; ++k) {
      const T* from = a.data + k * a.depth_step;
      T* to = packed + k * kMostTileRows;
      int64_t i = 0;
      for (; i < whole; ++i, to += kPackedStrip) {
        __builtin_prefetch(from + starts[i] + 8 * a.depth_step);
        std::memcpy(to, from + starts[i], kMostTileRows * sizeof(T));
      }
      for (; first + i < end; ++i, to += kPackedStrip) {
        std::memcpy(to, from + starts[i], (a.columns - starts[i]) * sizeof(T));
      }
    }
  }

  Matrix<T> whole_, a_{};
  const T* next_;
  const Split& slices_;
  bool packs_;
  Workspace<T>& workspace_;
};

/// Reading a transposed matrix in place costs a cache line for each k. With a long stride, those
/// lines compete for a few of the L1 cache's sets.
template <class T>
bool needs_packing(const Matrix<T>& a) {
  const int64_t step_bytes = std::abs(a.depth_step) * sizeof(T);
  return a.column_step == 1 && step_bytes > 2 * kCacheLine && step_bytes * a.depth > (32 << 10);
}

}  // namespace hlod::gemm
