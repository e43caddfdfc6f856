#pragma once

// The elementary functions of the target cpu:portable.

namespace hlod::math {

/// These use nothing but IEEE arithmetic and exact operations such as ldexp, so they give the same
/// bits on every host. The C library's last bits depend on its version, and on whether the
/// processor can fuse a multiply-add.
///
/// `W` is double or long double. Each result is within a few units in W's last place, so it is
/// nearly always correct after rounding to float or double respectively. Special values are as in
/// C.
template <class W>
struct Portable {
  struct Wave {
    W sin, cos;
  };

  static W exp(W x);
  static W expm1(W x);
  static W log(W x);
  static W log1p(W x);
  static W pow(W x, W y);
  static W cbrt(W x);
  static W erf(W x);

  /// An angle past the largest double counts as infinite.
  static Wave wave(W x);
  static W sin(W x);
  static W cos(W x);
  static W tan(W x);
  static W asin(W x);
  static W acos(W x);
  static W atan2(W y, W x);

  static W sinh(W x);
  static W cosh(W x);
  static W asinh(W x);
  static W acosh(W x);
  static W atanh(W x);
};

}  // namespace hlod::math
