// The LAPACK routines that JAX calls through XLA's FFI, under names such as "lapack_sgetrf_ffi".
// The compiler replaces some of these calls, and the runtime can serve any of them. Both first
// check a call against the signatures here. Every matrix of such a call is column-major.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/abi/array_type.h"

namespace hlod::lapack {

/// Each has the name of the routine for real matrices.
// clang-format off
enum class Routine : uint8_t {
  trsm, potrf, getrf, gtsv, geqrf, geqp3, orgqr, ormqr, syevd, gesdd, gesvd, geev, gees, gehrd, sytrd,
};
// clang-format on

/// What a well-formed call asks for.
struct Problem {
  Routine routine;
  ElementType type;
  int64_t batch = 1;
  /// The matrix that the routine works on, which for a solve or a product is the right-hand side,
  /// has m rows and n columns.
  int64_t m = 0, n = 0;
  std::array<int64_t, 4> options{};  ///< The attributes, in the order of attribute_names().
};

std::span<const std::string_view> attribute_names(Routine routine);

/// Returns the name of the Fortran routine, such as "zheevd".
std::string name_of(Routine routine, ElementType type);
std::string target_of(Routine routine, ElementType type);
bool is_target(std::string_view target);

/// Says for a message what a target takes and returns.
std::string describe_signature(std::string_view target);

using FindAttribute = std::function<std::optional<int64_t>(std::string_view name)>;

/// Returns nothing unless the target is one of these, and the call fits its signature.
std::optional<Problem> match(std::string_view target, std::span<const ArrayType> operands,
                             std::span<const ArrayType> results, const FindAttribute& attribute);

}  // namespace hlod::lapack
