// The kernels for batched matrix products, and for products of a matrix and a vector.

#include <cstring>
#include <vector>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/gemm/dispatch.h"
#include "runtime/kernels/gemm/gemm.h"
#include "runtime/kernels/gemm/products.h"

namespace hlod {
namespace gemm {
namespace {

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

int64_t batch_count(const proto::Matmul& spec) {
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
    if (of_next_product) a.data = next_;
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

template <class T>
class MatrixProduct final : public Kernel {
 public:
  MatrixProduct(const proto::Matmul& spec, const Routines<T>& routines, int threads)
      : a_(Operand<T>::left(spec)),
        b_(Operand<T>::right(spec)),
        gemm_(routines, spec.m(), b_.shape(), spec.n()),
        slices_(Split::at_most({0, spec.k()}, gemm_.slice_depth())),
        packs_a_(needs_packing(a_.shape())) {
    const int64_t batches = batch_count(spec);
    cycles_ = batches * gemm_.cycles();
    grid_ = gemm_.grid(batches, threads, packs_a_);
    units_ = batches * grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Workspace<T>& workspace = Workspace<T>::of_this_thread();
    const int64_t m = a_.shape().columns;
    const int64_t n = b_.shape().columns;
    grid_.for_each(begin, end, [&](int64_t batch, Range rows, Range columns) {
      const bool more =
          (batch + 2) * grid_.units() <= end && rows.size() == m && columns.size() == n;
      const T* next_a = more ? a_.at(buffers, batch + 1).data : nullptr;
      const T* next_b = more ? b_.at(buffers, batch + 1).data : nullptr;
      MatrixRows<T> a(a_.at(buffers, batch), next_a, slices_, packs_a_, workspace);
      T* c = static_cast<T*>(buffers[2]) + batch * m * n;
      gemm_.multiply(a, b_.at(buffers, batch), next_b, c, rows, columns, workspace);
    });
  }

 private:
  /// Reading a transposed matrix in place costs a cache line for each k. With a long stride, those
  /// lines compete for a few of the L1 cache's sets.
  static bool needs_packing(const Matrix<T>& a) {
    const int64_t step_bytes = std::abs(a.depth_step) * sizeof(T);
    return a.column_step == 1 && step_bytes > 2 * kCacheLine && step_bytes * a.depth > (32 << 10);
  }

  Operand<T> a_, b_;
  Gemm<T> gemm_;
  Split slices_;
  bool packs_a_;
  Grid grid_;
};

/// Computes y = x * b, where x is a vector and b is contiguous along either axis.
template <class T>
class VectorProduct final : public Kernel {
 public:
  static bool suits(const Matrix<T>& x, const Matrix<T>& b) {
    return x.columns == 1 && (b.depth_step == 1 || b.column_step == 1);
  }

  VectorProduct(Operand<T> x, Operand<T> b, int64_t batches, const Routines<T>& routines,
                int threads)
      : x_(std::move(x)), b_(std::move(b)) {
    const Matrix<T>& shape = b_.shape();
    const bool dots = shape.depth_step == 1 && (shape.column_step != 1 || shape.columns == 1);
    multiply_ = dots ? routines.dot_columns : routines.combine_rows;
    cycles_ = batches * (kCallCycles + shape.depth * shape.columns * sizeof(T) / kBytesPerCycle);

    int64_t units = units_wanted(batches, cycles_, threads);
    if (!dots) {
      // Narrow pieces of rows stream badly, so there is at most one unit per thread unless each
      // piece is at least a page wide.
      const int64_t pages = shape.columns * sizeof(T) / 4096;
      units = std::min(units, std::max<int64_t>(pages / threads, 1) * threads);
    }
    grid_ = {Split({0, 1}, 1), Split({0, shape.columns}, units, kCacheLine / sizeof(T))};
    units_ = batches * grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    grid_.for_each(begin, end, [&](int64_t batch, Range, Range columns) {
      const Matrix<T> x = x_.at(buffers, batch);
      const Matrix<T> b = b_.at(buffers, batch);
      T* y = static_cast<T*>(buffers[2]) + batch * b.columns;
      for (int64_t j = columns.begin; j < columns.end; j += kBlock) {
        const Range block{j, std::min(j + kBlock, columns.end)};
        RunningTotals<T> totals(y + j, 0, 1, block.size());
        for (int64_t k = 0; k < b.depth; k += kBlock) {
          const Range slice{k, std::min(k + kBlock, b.depth)};
          if (k > 0) totals.take();
          multiply_(contiguous(x, slice), submatrix(b, slice, block), y + j);
        }
        totals.give_back();
      }
    });
  }

 private:
  static constexpr int64_t kCallCycles = 50;
  static constexpr int64_t kBytesPerCycle = 8;
  /// This many elements of x or y stay in the L1 cache.
  static constexpr int64_t kBlock = (16 << 10) / sizeof(T);

  static const T* contiguous(const Matrix<T>& x, Range slice) {
    if (x.depth_step == 1) return x.data + slice.begin;
    T* copy = Workspace<T>::of_this_thread().left;
    for (int64_t k = 0; k < slice.size(); ++k) copy[k] = x.data[(slice.begin + k) * x.depth_step];
    return copy;
  }

  Operand<T> x_, b_;
  typename Routines<T>::VectorFunction multiply_;
  Grid grid_;
};

template <class T>
std::unique_ptr<Kernel> make(const proto::Matmul& spec, const Routines<T>& routines, int threads) {
  auto x = Operand<T>::left(spec);
  auto b = Operand<T>::right(spec);
  if (spec.m() != 1) std::swap(x, b);
  if (VectorProduct<T>::suits(x.shape(), b.shape())) {
    return std::make_unique<VectorProduct<T>>(std::move(x), std::move(b), batch_count(spec),
                                              routines, threads);
  }
  return std::make_unique<MatrixProduct<T>>(spec, routines, threads);
}

}  // namespace
}  // namespace gemm

std::unique_ptr<Kernel> make_matmul(const proto::Matmul& spec, Isa isa, int threads) {
  const auto positive = [](int64_t size) { return size > 0; };
  if (std::min({spec.m(), spec.n(), spec.k()}) < 1 ||
      !std::ranges::all_of(spec.batch(), positive)) {
    refuse("a matrix product has a size that is not positive");
  }
  constexpr std::string_view kWhat = "a matrix product";
  int64_t products = checked_product(kWhat, {spec.m(), spec.n(), spec.k()});
  for (const int64_t size : spec.batch()) products = checked_product(kWhat, {products, size});
  return gemm::with_routines(spec.type(), isa, [&](const auto& routines) {
    return gemm::make(spec, routines, std::max(threads, 1));
  });
}

}  // namespace hlod
