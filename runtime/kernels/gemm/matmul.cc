// The kernels for batched matrix products, and for products of a matrix and a vector.

#include "runtime/kernels/gemm/dispatch.h"
#include "runtime/kernels/gemm/matmul_operands.h"
#include "runtime/kernels/gemm/products.h"

namespace hlod {
namespace gemm {
namespace {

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
  gemm::check_sizes(spec);
  return gemm::with_routines(spec.type(), isa, [&](const auto& routines) {
    return gemm::make(spec, routines, std::max(threads, 1));
  });
}

}  // namespace hlod
