#pragma once

// Elementwise functions that have no kernel, written as formulas over ops that do. A formula fuses
// with its neighbours, and runs at every level and on every target.
//
// A formula has no branches. It computes every case for every element and selects the one that
// applies, so an unselected case is free to overflow or to give NaN.

#include <initializer_list>
#include <limits>
#include <optional>

#include "compiler/passes/term.h"

namespace hlod::passes::formulas {

// elementary.cc
Term exp2(const Term& x);
Term log2(const Term& x);
Term atan(const Term& x);
Term square(const Term& x);

// special_functions.cc
Term erfc(const Term& x);
Term erf_inv(const Term& x);
Term bessel_i1e(const Term& x);
Term lgamma(const Term& x);
Term digamma(const Term& x);
Term zeta(const Term& x, const Term& q);
Term polygamma(const Term& n, const Term& x);

/// Makes a rule of a formula. The formula sees narrow floats as f32, and its result is rounded
/// once.
template <Term (*formula)(const Term&)>
std::optional<Id> unary(Builder& b, const Instruction& in) {
  return formula(Term(b, in.operands[0]).widened()).to(in.shape->element).id();
}

template <Term (*formula)(const Term&, const Term&)>
std::optional<Id> binary(Builder& b, const Instruction& in) {
  const Term x = Term(b, in.operands[0]).widened();
  return formula(x, Term(b, in.operands[1]).widened()).to(in.shape->element).id();
}

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Term abs(const Term& x) { return x.apply(Op::abs); }
inline Term floor(const Term& x) { return x.apply(Op::floor); }
inline Term sqrt(const Term& x) { return x.apply(Op::sqrt); }
inline Term exp(const Term& x) { return x.apply(Op::exponential); }
inline Term log(const Term& x) { return x.apply(Op::log); }
inline Term real(const Term& z) { return z.apply(Op::real); }
inline Term imag(const Term& z) { return z.apply(Op::imag); }
inline Term complex(const Term& x, const Term& y) { return x.apply(Op::complex, y); }
inline bool is_f32(const Term& x) { return x.type() == ElementType::f32; }

/// A function's polynomial approximations: a short one for f32 and a longer one for f64.
struct Fit {
  struct Polynomial {
    double centre;
    std::initializer_list<double> coefficients;  ///< Of the powers of x - centre, lowest first.
  };
  Polynomial f32, f64;

  Term operator()(const Term& x) const;
};

}  // namespace hlod::passes::formulas
