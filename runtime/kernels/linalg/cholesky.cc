// The kernel for the Cholesky factorisation.

#include <cmath>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/blocks.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/linalg/matrix_math.h"

namespace hlod {
namespace {

using namespace math;

template <class T>
class Cholesky final : public BatchKernel {
 public:
  Cholesky(const proto::Matrices& spec, Isa isa)
      : BatchKernel(spec.batch(), spec.rows() * spec.rows() * (spec.rows() / 64 + 5)),
        n_(spec.rows()),
        isa_(isa) {}

 private:
  static constexpr int64_t kLargestWhole = 14;

  void run_problems(void* const* buffers, int64_t begin, int64_t end) const override {
    const auto each = [&](int64_t n, const auto& method) {
      for (int64_t i = begin; i < end; ++i) {
        static_cast<int32_t*>(buffers[1])[i] =
            static_cast<int32_t>(method(View<T>::dense(buffers[0], i, n, n)));
      }
    };
    if (if_tiny<T>(n_, [&](auto n) { each(n, [](View<T> a) { return factor_columns(a); }); }))
      return;
    each(n_, [&](View<T> a) { return factor(a); });
  }

  /// Returns the first row whose pivot is not positive, counted from 1, or else 0.
  int64_t factor(View<T> a) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (a.rows > kLargestWhole) {
        const int64_t half = half_of(a.rows);
        const View<T> first = a.above(half).left(half), beside = a.below(half).left(half),
                      second = a.below(half).right(half);
        if (const int64_t failed = factor(first)) return failed;
        solve<T>(isa_, {first, Part::lower}, beside.transposed());
        subtract_product(isa_, second, beside, beside.transposed(), Part::lower);
        const int64_t failed = factor(second);
        return failed ? half + failed : 0;
      }
    }
    return factor_columns(a);
  }

  /// As in OpenBLAS, a NaN is no failure: it spreads to the elements that depend on it.
  static int64_t factor_columns(View<T> a) {
    for (int64_t j = 0; j < a.rows; ++j) {
      T* pivot = &a(j, 0);
      Real<T> square = std::real(pivot[j]);
      for (int64_t k = 0; k < j; ++k) square -= squared_magnitude(pivot[k]);
      if (square <= 0) {
        pivot[j] = square;
        return j + 1;
      }
      const Real<T> root = std::sqrt(square);
      pivot[j] = root;
      for (int64_t i = j + 1; i < a.rows; ++i) {
        T* row = &a(i, 0);
        T rest = row[j];
        for (int64_t k = 0; k < j; ++k) rest -= times(row[k], conjugate(pivot[k]));
        row[j] = rest / root;
      }
    }
    return 0;
  }

  int64_t n_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_cholesky(const proto::Matrices& spec, Isa isa) {
  checked_product("a Cholesky factorisation",
                  {spec.batch(), spec.rows(), spec.rows(), spec.rows()});
  return make_typed<Cholesky>(spec, isa);
}

}  // namespace hlod
