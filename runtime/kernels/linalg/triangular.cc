// The kernel for triangular solves.

#include <algorithm>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/linalg/blocks.h"
#include "runtime/kernels/linalg/kernels.h"
#include "runtime/kernels/linalg/matrix_math.h"
#include "runtime/kernels/math/widest_vectors.h"

namespace hlod {
namespace math {
namespace {

/// The most rows that are solved by substitution. A real triangle with more is cut in half.
constexpr int64_t kSubstitutedRows = 32;
/// A right-hand side this small does not repay a copy into vectors.
constexpr int64_t kMostScalarElements = 20;

/// Solves each column with the lower triangle of `a`, an element at a time.
template <class T>
void substitute_elements(View<T> a, bool has_unit_diagonal, View<T> x) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const Divisor<T> diagonal(has_unit_diagonal ? T{1} : a(i, i));
    for (int64_t j = 0; j < x.columns; ++j) {
      T rest = x(i, j);
      for (int64_t k = 0; k < i; ++k) rest -= times(a(i, k), x(k, j));
      x(i, j) = has_unit_diagonal ? rest : rest / diagonal;
    }
  }
}

/// Does the same arithmetic on as many columns as fill `Count` vectors, which stay in registers.
template <int Count, class T>
void substitute_vectors(View<T> a, bool has_unit_diagonal, View<T> x) {
  using V = Lanes<T>;
  for (int64_t i = 0; i < x.rows; ++i) {
    V rest[Count];
    for (int v = 0; v < Count; ++v) rest[v] = V::at(&x(i, 0), v);
    for (int64_t k = 0; k < i; ++k) {
      for (int v = 0; v < Count; ++v) rest[v].all -= a(i, k) * V::at(&x(k, 0), v).all;
    }
    if (!has_unit_diagonal) {
      for (int v = 0; v < Count; ++v) rest[v].all /= a(i, i);
    }
    for (int v = 0; v < Count; ++v) V::at(&x(i, 0), v) = rest[v];
  }
}

/// `x` is row-major, and its columns fill whole vectors.
template <class T>
void substitute_rows(View<T> a, bool has_unit_diagonal, View<T> x) {
  with_widest_vectors([&] {
    constexpr int64_t kLanes = Lanes<T>::kCount;
    for (; x.columns >= 4 * kLanes; x = x.right(4 * kLanes))
      substitute_vectors<4>(a, has_unit_diagonal, x);
    for (; x.columns >= 2 * kLanes; x = x.right(2 * kLanes))
      substitute_vectors<2>(a, has_unit_diagonal, x);
    if (x.columns > 0) substitute_vectors<1>(a, has_unit_diagonal, x);
  });
}

/// Solves a few columns that are not laid out as whole vectors, in a copy that is.
template <class T>
void substitute_copy(View<T> a, bool has_unit_diagonal, View<T> x, bool is_upper) {
  constexpr int64_t kLanes = Lanes<T>::kCount;
  Lanes<T> vectors[kSubstitutedRows * 4];
  const auto padded =
      View<T>::dense(vectors, 0, x.rows, (x.columns + kLanes - 1) / kLanes * kLanes);
  for (int64_t i = 0; i < x.rows; ++i)
    Lanes<T>::at(&padded(i, padded.columns - kLanes)) = Lanes<T>();
  copy(x, padded.left(x.columns));
  substitute_rows(a, has_unit_diagonal, is_upper ? padded.upside_down() : padded);
  copy(padded.left(x.columns), x);
}

template <class T>
void substitute(const Triangle<T>& t, View<T> x) {
  // An upper triangle becomes a lower one when its rows and columns are reversed.
  const bool is_upper = t.part == Part::upper;
  const View<T> a = is_upper ? t.matrix.reversed() : t.matrix;
  const auto in_order = [&](View<T> part) { return is_upper ? part.upside_down() : part; };
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t kLanes = Lanes<T>::kCount;
    if (x.column_step == 1 && x.columns >= kLanes) {
      const int64_t whole = x.columns / kLanes * kLanes;
      substitute_rows(a, t.has_unit_diagonal, in_order(x.left(whole)));
      x = x.right(whole);
    }
    while (x.columns > 1 && x.rows * x.columns > kMostScalarElements) {
      const int64_t columns = std::min(x.columns, 4 * kLanes);
      substitute_copy(a, t.has_unit_diagonal, x.left(columns), is_upper);
      x = x.right(columns);
    }
  }
  if (x.columns > 0) substitute_elements(a, t.has_unit_diagonal, in_order(x));
}

template <class T>
void solve_rows(Isa isa, const Triangle<T>& t, View<T> x) {
  if constexpr (std::is_floating_point_v<T>) {
    // With one column, substitution is scalar, and a product is not.
    if (x.rows > (x.columns == 1 ? kSubstitutedRows / 2 : kSubstitutedRows)) {
      const int64_t half = half_of(x.rows);
      const View<T> top = t.matrix.above(half), bottom = t.matrix.below(half);
      const Triangle<T> first{top.left(half), t.part, t.has_unit_diagonal};
      const Triangle<T> second{bottom.right(half), t.part, t.has_unit_diagonal};
      if (t.part == Part::lower) {
        solve_rows(isa, first, x.above(half));
        subtract_product(isa, x.below(half), bottom.left(half), x.above(half));
        solve_rows(isa, second, x.below(half));
      } else {
        solve_rows(isa, second, x.below(half));
        subtract_product(isa, x.above(half), top.right(half), x.below(half));
        solve_rows(isa, first, x.above(half));
      }
      return;
    }
  }
  substitute(t, x);
}

}  // namespace

template <class T>
void solve(Isa isa, const Triangle<T>& t, View<T> x) {
  constexpr int64_t kGrain = 32, kMostGrains = 8, kSharedWork = 400'000;
  if (x.columns < 2 * kGrain) return solve_rows(isa, t, x);
  // The columns are independent, so they are solved a band at a time.
  // The last band takes the columns that are left over, so that no band is a lone column.
  const int64_t grains = std::max<int64_t>(x.columns / kGrain, 1);
  const auto solve_grains = [&](int64_t begin, int64_t end) {
    for (int64_t last; begin < end; begin = last) {
      last = std::min(begin + kMostGrains, end);
      solve_rows(isa, t,
                 x.column_range(begin * kGrain, last == grains ? x.columns : last * kGrain));
    }
  };
  // Where the bands are too few for the threads, those share the products within a band.
  const int64_t bands = std::min<int64_t>(grains, thread_count());
  if (x.rows * x.rows * x.columns < kSharedWork || (2 * bands <= thread_count() && x.rows > 512)) {
    return solve_grains(0, grains);
  }
  // Each band reads the whole triangle, so they are as wide as the threads allow.
  parallel_for(grains, std::min(grains / bands, kMostGrains / 2), solve_grains);
}

template void solve(Isa, const Triangle<float>&, View<float>);
template void solve(Isa, const Triangle<double>&, View<double>);

}  // namespace math

namespace {

using namespace math;

template <class T>
class TriangularSolve final : public BatchKernel {
 public:
  TriangularSolve(const proto::Matrices& spec, Isa isa)
      : BatchKernel(spec.batch(), spec.rows() * spec.columns() * (order(spec) / 16 + 4)),
        spec_(spec),
        isa_(isa) {}

 private:
  static int64_t order(const proto::Matrices& spec) {
    return spec.right_side() ? spec.columns() : spec.rows();
  }

  /// x t = b is t' x' = b'.
  void run_problems(void* const* buffers, int64_t begin, int64_t end) const override {
    const bool is_right = spec_.right_side();
    const Part part = spec_.upper() != is_right ? Part::upper : Part::lower;
    const bool is_transposed = spec_.transposed() != is_right, unit = spec_.unit_diagonal();
    const int64_t count = is_right ? spec_.rows() : spec_.columns();
    const auto each = [&](int64_t n, const auto& method) {
      for (int64_t i = begin; i < end; ++i) {
        const auto a = View<T>::dense(buffers[0], i, n, n);
        method(is_transposed ? a.transposed() : a,
               is_right ? View<T>::dense(buffers[1], i, count, n).transposed()
                        : View<T>::dense(buffers[1], i, n, count));
      }
    };
    const auto tiny = [&](auto n) {
      each(n, [&](View<T> a, View<T> x) {
        const bool is_upper = part == Part::upper;
        for (int64_t j = 0; j < count; ++j) {
          substitute_elements(is_upper ? a.reversed() : a, unit,
                              (is_upper ? x.upside_down() : x).column_range(j, j + 1));
        }
      });
    };
    if (count <= 4 && if_tiny<T>(order(spec_), tiny)) return;
    each(order(spec_), [&](View<T> a, View<T> x) { solve<T>(isa_, {a, part, unit}, x); });
  }

  proto::Matrices spec_;
  Isa isa_;
};

}  // namespace

std::unique_ptr<Kernel> make_triangular_solve(const proto::Matrices& spec, Isa isa) {
  checked_product("a triangular solve", {spec.batch(), spec.rows(), spec.columns(),
                                         spec.right_side() ? spec.columns() : spec.rows()});
  return make_typed<TriangularSolve>(spec, isa);
}

}  // namespace hlod
