#pragma once

namespace hlod::math {

/// The elementary functions, from nothing but IEEE arithmetic and exact operations such as ldexp.
/// The C library's last bits depend on its version, and on whether the processor can fuse a
/// multiply-add. These give the same bits on every host.
///
/// `W` is double or long double. Each result is within a few of W's last places, so it is nearly
/// always correctly rounded in the type that W is the Wide of. Special values are C's.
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
