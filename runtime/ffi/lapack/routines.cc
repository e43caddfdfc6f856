#include "runtime/ffi/lapack/routines.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>

namespace hlod::lapack {
namespace {

constexpr ElementType kInteger = ElementType::s32;

/// Calls `work` with a zero of the type of the call's real numbers.
template <class Work>
auto with_real(const Call& c, const Work& work) {
  return component_type(c.type) == ElementType::f32 ? work(0.0F) : work(0.0);
}

/// The routines that iterate may print, or never return, if given a matrix that is not finite. So
/// this answers for them that the argument is invalid.
bool refuses_matrix(const Call& c) {
  const bool is_finite = with_real(c, [&]<class R>(R) {
    const R* parts = reinterpret_cast<const R*>(c.operand(0));
    return std::all_of(parts, parts + c.m * c.n * (is_complex(c.type) ? 2 : 1),
                       [](R x) { return std::isfinite(x); });
  });
  if (is_finite) return false;
  c.clear_results();
  *c.info() = -4;
  return true;
}

/// Only the complex routines have working memory of real numbers.
Argument real_work(const Call& c, int64_t count) {
  return only_if(is_complex(c.type), work(component_type(c.type), count));
}

/// Stands for an info that JAX does not ask for.
Argument unread() { return work(kInteger, 1); }

void trsm(Call& c) {
  const auto [side, triangle, transposition, diagonal] = c.options;
  with_real(c, [&]<class R>(R) {
    std::complex<R> one = 1;
    c({side, triangle, transposition, diagonal, c.m, c.n, &one, c.operand(0),
       side == 'L' ? c.m : c.n, c.updated(0, 1), c.m});
  });
}

void potrf(Call& c) { c({c.options[0], c.n, c.updated(0), c.n, c.info()}); }

void getrf(Call& c) { c({c.m, c.n, c.updated(0), c.m, c.result(1), c.info()}); }

/// JAX's lower diagonal starts with an element that is outside the matrix.
void gtsv(Call& c) {
  c({c.m, c.n, c.updated(0) + byte_size(c.type), c.updated(1), c.updated(2), c.updated(3), c.m,
     c.info()});
}

void geqrf(Call& c) { c({c.m, c.n, c.updated(0), c.m, c.result(1), work(c.type), unread()}); }

void geqp3(Call& c) {
  c({c.m, c.n, c.updated(0), c.m, c.updated(1), c.result(2), work(c.type), real_work(c, 2 * c.n),
     unread()});
}

void orgqr(Call& c) {
  c({c.m, c.n, c.operand_dims(1).back(), c.updated(0), c.m, c.operand(1), work(c.type), unread()});
}

/// The routine writes to the reflectors and then restores them, so it gets a copy.
void ormqr(Call& c) {
  const bool is_left = c.options[0] != 0;
  const int64_t order = is_left ? c.m : c.n, count = c.operand_dims(1).back();
  const size_t bytes = order * count * byte_size(c.type);
  void* reflectors = std::memcpy(c.spare(bytes + 1), c.operand(0), bytes);
  const char transposition = c.options[1] == 0 ? 'N' : is_complex(c.type) ? 'C' : 'T';
  c({is_left ? 'L' : 'R', transposition, c.m, c.n, count, reflectors, order, c.operand(1),
     c.updated(0, 2), c.m, work(c.type), unread()});
}

void syevd(Call& c) {
  c({c.options[0], c.options[1], c.n, c.updated(0), c.n, c.result(1), work(c.type),
     only_if(is_complex(c.type), work(component_type(c.type))), work(kInteger), c.info()});
}

void gesdd(Call& c) {
  if (refuses_matrix(c)) return;
  const int64_t mode = c.options[0], k = std::min(c.m, c.n), longer = std::max(c.m, c.n);
  const int64_t reals = mode == 'N' ? 7 * k : k * std::max(5 * k + 7, 2 * (longer + k) + 1);
  c({mode, c.m, c.n, c.updated(0), c.m, c.result(1), c.result(2), c.m, c.result(3),
     mode == 'A' ? c.n : k, work(c.type), real_work(c, reals), work(kInteger, 8 * k), c.info()});
}

void gesvd(Call& c) {
  if (refuses_matrix(c)) return;
  const int64_t mode = c.options[0], k = std::min(c.m, c.n);
  c({mode, mode, c.m, c.n, c.updated(0), c.m, c.result(1), c.result(2), c.m, c.result(3),
     mode == 'A' ? c.n : k, work(c.type), real_work(c, 5 * k), c.info()});
}

/// A real routine stores two conjugate eigenvectors as their real part and the first's imaginary
/// part.
template <class R>
void unpack_vectors(int64_t n, const R* imaginary_values, const R* packed,
                    std::complex<R>* vectors) {
  for (int64_t j = 0; j < n; ++j) {
    const bool starts_pair = imaginary_values[j] != 0 && j + 1 < n;
    for (int64_t i = j * n; i < (j + 1) * n; ++i) {
      vectors[i] = {packed[i], starts_pair ? packed[i + n] : 0};
      if (starts_pair) vectors[i + n] = std::conj(vectors[i]);
    }
    j += starts_pair;
  }
}

void geev(Call& c) {
  if (refuses_matrix(c)) return;
  const int64_t n = c.n, bytes = n * n * byte_size(c.type);
  std::byte* a = c.spare(bytes * (is_complex(c.type) ? 1 : 3));
  std::memcpy(a, c.operand(0), bytes);
  if (is_complex(c.type)) {
    return c({c.options[0], c.options[1], n, a, n, c.result(0), c.result(1), n, c.result(2), n,
              work(c.type), real_work(c, 2 * n), c.info()});
  }
  std::byte* packed[] = {a + bytes, a + 2 * bytes};
  c({c.options[0], c.options[1], n, a, n, c.result(0), c.result(1), packed[0], n, packed[1], n,
     work(c.type), c.info()});
  for (const int side : {0, 1}) {
    if (c.options[side] != 'V' || *c.info() != 0) continue;
    with_real(c, [&]<class R>(R) {
      unpack_vectors(n, reinterpret_cast<const R*>(c.result(1)),
                     reinterpret_cast<const R*>(packed[side]),
                     reinterpret_cast<std::complex<R>*>(c.result(2 + side)));
    });
  }
}

/// Nothing is sorted, so the routine needs no function to select eigenvalues, and no flags for
/// them.
void gees(Call& c) {
  if (refuses_matrix(c)) return;
  const bool is_real = !is_complex(c.type);
  c({c.options[0], c.options[1], unread(), c.n, c.updated(0), c.n, c.result(is_real ? 4 : 3),
     c.result(2), only_if(is_real, c.result(3)), c.result(1), c.n, work(c.type), real_work(c, c.n),
     unread(), c.info()});
}

void gehrd(Call& c) {
  c({c.n, c.options[0], c.options[1], c.updated(0), c.n, c.result(1), work(c.type), c.info()});
}

void sytrd(Call& c) {
  c({c.options[0], c.n, c.updated(0), c.n, c.result(1), c.result(2), c.result(3), work(c.type),
     c.info()});
}

/// Indexed by Routine.
constexpr void (*kRoutines[])(Call&) = {trsm,  potrf, getrf, gtsv, geqrf, geqp3, orgqr, ormqr,
                                        syevd, gesdd, gesvd, geev, gees,  gehrd, sytrd};

}  // namespace

void solve(Call& call) { kRoutines[static_cast<int>(call.routine)](call); }

}  // namespace hlod::lapack
