// Single elements of any type, with rounding and conversions that are independent of hlod's own.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "runtime/abi/element_type.h"

namespace hlod::reference {

/// These hold every value of every type exactly, 64-bit integers included.
using Real = long double;
using Complex = std::complex<Real>;

/// One element, as the bits that an array stores.
struct Scalar {
  ElementType type = ElementType::pred;
  uint64_t bits = 0;
  uint64_t imaginary_bits = 0;

  /// Returns the value of a predicate or an integer. Signed types are sign-extended.
  int64_t integer() const;
  /// Returns the value, or its real part if it is complex.
  Real real() const;
  Complex complex() const;
};
using Scalars = std::vector<Scalar>;

inline Scalar predicate(bool value) { return {ElementType::pred, value}; }
/// Makes an integer from the low bits of `value`, or a predicate that says whether any bit is set.
Scalar wrapped(ElementType type, uint64_t value);
/// Rounds to the nearest float, with ties to even. For an integer type it rounds toward zero and
/// saturates, and NaN gives 0.
Scalar rounded(ElementType type, Real value);
Scalar rounded(ElementType type, Complex value);
/// Converts an element as HLO's `convert` does.
Scalar converted(const Scalar& x, ElementType to);

/// Returns the smallest positive number of a float type that is not a denormal.
Real smallest_normal(ElementType type);
/// Returns a key that sorts floats in their total order: -NaN, -inf, ..., -0, +0, ..., inf, NaN.
Real total_order_key(const Scalar& x);

}  // namespace hlod::reference
