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
        packs_a_(needs_packing(a_.shape())),
        gemm_(routines, spec.m(), b_.shape(), spec.n(), Form::of(spec.factors()), packs_a_),
        slices_(Split::at_most({0, spec.k()}, gemm_.slice_depth())),
        batches_(batch_count(spec)),
        m_(spec.m()),
        n_(spec.n()) {
    cycles_ = batches_ * gemm_.cycles();
    grid_ = gemm_.grid(batches_, threads);
    units_ = batches_ * grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    grid_.for_each(begin, end, [&](int64_t batch, Range rows, Range columns) {
      multiply(buffers, batch, rows, columns, (batch + 2) * grid_.units() <= end);
    });
  }

  /// A part is some of the rows of all the products.
  void run_parts(void* const* buffers, int64_t begin, int64_t end, int64_t parts) const override {
    const int64_t each = batches_ * m_ / parts;
    for_each_batch({begin * each, end * each}, m_, [&](int64_t batch, Range rows) {
      multiply(buffers, batch, rows, {0, n_}, (batch + 2) * m_ <= end * each);
    });
  }

 private:
  void multiply(void* const* buffers, int64_t batch, Range rows, Range columns,
                bool has_next_batch) const {
    Workspace<T>& workspace = Workspace<T>::of_this_thread();
    const bool more = has_next_batch && rows.size() == m_ && columns.size() == n_;
    const T* next_a = more ? a_.at(buffers, batch + 1).data : nullptr;
    const T* next_b = more ? b_.at(buffers, batch + 1).data : nullptr;
    MatrixRows<T> a(a_.at(buffers, batch), next_a, slices_, packs_a_, workspace);
    T* c = static_cast<T*>(buffers[2]) + batch * m_ * n_;
    gemm_.multiply(a, b_.at(buffers, batch), next_b, c, rows, columns, workspace);
  }

  Operand<T> a_, b_;
  bool packs_a_;
  Gemm<T> gemm_;
  Split slices_;
  int64_t batches_, m_, n_;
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
  const bool is_plain =
      spec.factors().terms() == proto::Factors::PLAIN && spec.factors().panel_columns() == 0;
  if (is_plain && VectorProduct<T>::suits(x.shape(), b.shape())) {
    return std::make_unique<VectorProduct<T>>(std::move(x), std::move(b), batch_count(spec),
                                              routines, threads);
  }
  return std::make_unique<MatrixProduct<T>>(spec, routines, threads);
}

}  // namespace
}  // namespace gemm

std::unique_ptr<Kernel> make_matmul(const proto::Matmul& spec, Isa isa, int threads) {
  gemm::check_sizes(spec);
  return gemm::with_routines(spec.type(), spec.factors().terms(), isa, [&](const auto& routines) {
    return gemm::make(spec, routines, std::max(threads, 1));
  });
}

}  // namespace hlod
