// The kernel for a product whose rows or terms are cut into groups. The groups' sizes are only
// known at run time, so a unit of work is a fixed rectangle of the result, and visits each group in
// turn. That gives every unit the same arithmetic, however uneven the groups are.

#include "runtime/kernels/gemm/dispatch.h"
#include "runtime/kernels/gemm/matmul_operands.h"
#include "runtime/kernels/gemm/products.h"

namespace hlod {
namespace gemm {
namespace {

template <class T>
class RaggedProduct final : public Kernel {
 public:
  RaggedProduct(const proto::RaggedMatmul& spec, const Routines<T>& routines, int threads)
      : routines_(routines),
        a_(Operand<T>::left(spec.product())),
        b_(Operand<T>::right(spec.product())),
        m_(spec.product().m()),
        n_(spec.product().n()),
        groups_(spec.product().batch(0)),
        batches_(batch_count(spec.product()) / groups_),
        cuts_terms_(spec.cuts_terms()) {
    const Gemm<T> whole(routines, m_, b_.shape(), n_);
    // Each further group reads another b, or writes another c.
    const int64_t group_elements = n_ * (cuts_terms_ ? m_ : spec.product().k());
    cycles_ = batches_ * (whole.cycles() + (groups_ - 1) * group_elements / 2);
    const int64_t grain = kCacheLine / sizeof(T) * routines.tile_vectors;
    grid_ = choose_grid({batches_, m_, n_, kMostTileRows, grain, routines.lanes, cycles_ / batches_,
                         needs_packing(a_.shape())},
                        threads);
    units_ = batches_ * grid_.units();
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    const int64_t extent = cuts_terms_ ? a_.shape().depth : m_;
    T* const results = static_cast<T*>(buffers[3]);
    grid_.for_each(begin, end, [&](int64_t batch, Range rows, Range columns) {
      const int64_t* sizes = static_cast<const int64_t*>(buffers[2]) + batch * groups_;
      Range group;
      for (int64_t g = 0; g < groups_; ++g) {
        group = {group.end, group.end + std::clamp<int64_t>(sizes[g], 0, extent - group.end)};
        const int64_t index = g * batches_ + batch;
        const Matrix<T> a = a_.at(buffers, index), b = b_.at(buffers, index);
        if (cuts_terms_) {
          multiply(submatrix(a, group, {0, m_}), submatrix(b, group, {0, n_}), m_,
                   results + index * m_ * n_, rows, columns);
        } else {
          multiply(a, b, group.size(), results + batch * m_ * n_, overlap(rows, group), columns);
        }
      }
      if (!cuts_terms_) clear(results + batch * m_ * n_, overlap(rows, {group.end, m_}), columns);
    });
  }

 private:
  static Range overlap(Range x, Range y) {
    return {std::max(x.begin, y.begin), std::min(x.end, y.end)};
  }

  /// Computes a rectangle of a product of `height` rows. The order of each sum depends on the
  /// height and not on the rectangle, so the threads' shares change no bits.
  void multiply(const Matrix<T>& a, const Matrix<T>& b, int64_t height, T* c, Range rows,
                Range columns) const {
    if (rows.size() <= 0) return;
    if (b.depth == 0) return clear(c, rows, columns);
    Workspace<T>& workspace = Workspace<T>::of_this_thread();
    const Gemm<T> gemm(routines_, height, b, n_);
    const Split slices = Split::at_most({0, b.depth}, gemm.slice_depth());
    MatrixRows<T> left(a, nullptr, slices, needs_packing(a), workspace);
    gemm.multiply(left, b, nullptr, c, rows, columns, workspace);
  }

  void clear(T* c, Range rows, Range columns) const {
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      std::fill_n(c + i * n_ + columns.begin, columns.size(), T{0});
    }
  }

  const Routines<T>& routines_;
  Operand<T> a_, b_;
  int64_t m_, n_, groups_, batches_;
  bool cuts_terms_;
  Grid grid_;
};

}  // namespace
}  // namespace gemm

std::unique_ptr<Kernel> make_ragged_matmul(const proto::RaggedMatmul& spec, Isa isa, int threads) {
  gemm::check_sizes(spec.product());
  if (spec.product().batch().empty()) refuse("a ragged product has no dimension for its groups");
  return gemm::with_routines(
      spec.product().type(), proto::Factors::PLAIN, isa,
      [&]<class T>(const gemm::Routines<T>& routines) -> std::unique_ptr<Kernel> {
        return std::make_unique<gemm::RaggedProduct<T>>(spec, routines, std::max(threads, 1));
      });
}

}  // namespace hlod
