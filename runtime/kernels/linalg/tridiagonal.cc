// The kernel for tridiagonal systems: Gaussian elimination with partial pivoting, which leaves in
// its operands what LAPACK's gtsv does.

#include <algorithm>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/linalg/matrix_math.h"

namespace hlod {
namespace {

using namespace math;

/// A unit of work is one system of the batch.
template <class T>
class TridiagonalSolve final : public Kernel {
 public:
  explicit TridiagonalSolve(const proto::Matrices& spec)
      : n_(spec.rows()), columns_(spec.columns()) {
    units_ = spec.batch();
    cycles_ = units_ * n_ * (columns_ + 24);
  }

  /// Each row waits for a division in the one before. So a few systems take turns, row by row.
  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    constexpr int64_t kTogether = 4;
    for (int64_t first = begin; first < end; first += kTogether) {
      const int64_t last = std::min(first + kTogether, end);
      columns_ == 1 ? solve(buffers, first, last, std::integral_constant<int64_t, 1>())
                    : solve(buffers, first, last, columns_);
    }
  }

 private:
  /// The elements of a system from one row on. That row's are lower[0], diagonal[0] and upper[0].
  struct Rows {
    T *lower, *diagonal, *upper, *b;
  };

  void solve(void* const* buffers, int64_t first, int64_t last, auto columns) const {
    const auto rows = [&](int64_t system, int64_t row) -> Rows {
      const auto part = [&](int i) { return static_cast<T*>(buffers[i]); };
      const int64_t at = system * n_ + row;
      return {part(0) + at, part(1) + at, part(2) + at, part(3) + at * columns};
    };
    auto* infos = static_cast<int32_t*>(buffers[4]);
    std::fill(infos + first, infos + last, 0);
    for (int64_t i = 0; i + 1 < n_; ++i) {
      for (int64_t s = first; s < last; ++s) eliminate(rows(s, i), columns, i + 2 < n_);
    }
    for (int64_t i = n_; i-- > 0;) {
      for (int64_t s = first; s < last; ++s) {
        const Rows here = rows(s, i);
        if (*here.diagonal == T{}) infos[s] = static_cast<int32_t>(i + 1);
        substitute(here, columns, n_ - 1 - i);
      }
    }
  }

  /// Clears lower[1], and leaves there the element that a swap puts two columns from the diagonal.
  static void eliminate(Rows r, auto columns, bool has_third_column) {
    const T diagonal = r.diagonal[0], below = r.lower[1];
    if (!(pivot_size(diagonal) < pivot_size(below))) {
      const T factor = below / Divisor<T>(diagonal);
      r.diagonal[1] -= times(factor, r.upper[0]);
      if (has_third_column) r.lower[1] = 0;
      subtract_scaled(r.b + columns, factor, r.b, columns);
      return;
    }
    const T factor = diagonal / Divisor<T>(below), next = r.diagonal[1];
    r.diagonal[0] = below;
    r.diagonal[1] = r.upper[0] - times(factor, next);
    r.upper[0] = next;
    if (has_third_column) {
      r.lower[1] = r.upper[1];
      r.upper[1] = -times(factor, r.upper[1]);
    }
    std::swap_ranges(r.b, r.b + columns, r.b + columns);
    subtract_scaled(r.b + columns, factor, r.b, columns);
  }

  static void substitute(Rows r, auto columns, int64_t rows_below) {
    if (rows_below > 1) subtract_scaled(r.b, r.lower[1], r.b + 2 * columns, columns);
    if (rows_below > 0) subtract_scaled(r.b, r.upper[0], r.b + columns, columns);
    const Divisor<T> diagonal(r.diagonal[0]);
    for (int64_t j = 0; j < columns; ++j) r.b[j] = r.b[j] / diagonal;
  }

  int64_t n_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> make_tridiagonal_solve(const proto::Matrices& spec) {
  checked_product("a tridiagonal solve", {spec.batch(), spec.rows(), spec.columns()});
  return make_typed<TridiagonalSolve>(spec);
}

}  // namespace hlod
