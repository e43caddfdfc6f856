#pragma once

// Term wraps a Builder in C++ operators, so that a rewrite reads as the formula that it computes.

#include <concepts>

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// An array in a Builder. Each operation on terms adds instructions to that builder.
/// A scalar or a C++ number that meets an array is broadcast to the array's dimensions.
class Term {
 public:
  /// A term or a C++ number. A number takes the element type of the term that it is combined with.
  struct Operand {
    enum class Kind { term, integer, real } kind;
    Builder* builder = nullptr;
    Id id = hlo::kNone;
    uint64_t integer = 0;
    double real = 0;

    // NOLINTBEGIN(google-explicit-constructor)
    Operand(const Term& term) : kind(Kind::term), builder(term.b_), id(term.id()) {}
    Operand(std::integral auto value) : kind(Kind::integer), integer(value) {}
    Operand(double value) : kind(Kind::real), real(value) {}
    // NOLINTEND(google-explicit-constructor)
  };

  Term(Builder& b, Id id) : b_(&b), id_(id) {}
  static Term iota(Builder& b, ElementType type, IntSpan dims, int64_t along);
  /// Returns a u64 array that holds each element's position in row-major order.
  static Term positions(Builder& b, IntSpan dims);
  static Term concatenate(const std::vector<Term>& parts, int64_t along);

  Id id() const { return id_; }
  ElementType type() const { return b_->shape(id_).element; }
  const Ints& dims() const { return b_->shape(id_).dims; }
  int rank() const { return b_->shape(id_).rank(); }

  /// An array of the same shape with `value` in every element.
  Term filled(double value) const { return with(b_->splat(type(), dims(), value)); }

  Term apply(Op op) const;
  Term apply(Op op, Operand y) const { return combine(op, *this, y); }
  Term compare(hlo::Direction direction, Operand y) const { return relate(direction, *this, y); }
  Term operator-() const { return apply(Op::negate); }
  friend Term operator+(Operand x, Operand y) { return combine(Op::add, x, y); }
  friend Term operator-(Operand x, Operand y) { return combine(Op::subtract, x, y); }
  friend Term operator*(Operand x, Operand y) { return combine(Op::multiply, x, y); }
  friend Term operator/(Operand x, Operand y) { return combine(Op::divide, x, y); }
  friend Term operator&(Operand x, Operand y) { return combine(Op::bit_and, x, y); }
  friend Term operator|(Operand x, Operand y) { return combine(Op::bit_or, x, y); }
  friend Term operator^(Operand x, Operand y) { return combine(Op::bit_xor, x, y); }
  friend Term operator<<(Operand x, Operand y) { return combine(Op::shift_left, x, y); }
  friend Term operator>>(Operand x, Operand y) { return combine(Op::shift_right_logical, x, y); }
  friend Term operator==(Operand x, Operand y) { return relate(hlo::Direction::eq, x, y); }
  friend Term operator!=(Operand x, Operand y) { return relate(hlo::Direction::ne, x, y); }
  friend Term operator<(Operand x, Operand y) { return relate(hlo::Direction::lt, x, y); }
  friend Term operator<=(Operand x, Operand y) { return relate(hlo::Direction::le, x, y); }
  friend Term operator>(Operand x, Operand y) { return relate(hlo::Direction::gt, x, y); }
  friend Term operator>=(Operand x, Operand y) { return relate(hlo::Direction::ge, x, y); }
  /// Selects elementwise. At least one of the two choices must be a term, to give the type.
  friend Term where(const Term& condition, Operand if_true, Operand if_false);

  Term to(ElementType type) const { return with(b_->convert(id_, type)); }
  /// Converts to the type that arithmetic is done in, such as f32 for bf16.
  Term widened() const { return to(info(type()).arithmetic); }
  Term bitcast(ElementType type) const;
  /// Returns each element's bits, in an unsigned integer of the size that it is stored in.
  Term code() const;
  /// Returns the elements of `type` whose bits are the low bits of these integers.
  Term decoded(ElementType type) const;
  Term conjugate() const;

  Term reshape(IntSpan dims) const { return with(b_->reshape(id_, dims)); }
  /// Repeats the array along a new dimension `dim`.
  Term repeat(int64_t dim, int64_t size) const;
  Term slice(int64_t dim, int64_t start, int64_t limit) const;
  /// Returns the elements at `index` of `dim`, and drops that dimension.
  Term at(int64_t dim, int64_t index) const;
  Term pad(int64_t dim, int64_t low, int64_t high, Id value) const;
  Term reverse(Ints dims) const;
  /// Swaps the last two dimensions.
  Term transposed() const;
  Term reduce(Op op, double initial, int64_t dim) const;

 private:
  Term with(Id id) const { return {*b_, id}; }
  /// A bitcast between types that are stored in the same number of bytes.
  Term reinterpreted(ElementType type) const;
  /// Returns `x` as a term. If `x` is a number, it takes the type of `other`.
  static Term resolve(const Operand& x, const Operand& other);
  static Term combine(Op op, const Operand& x, const Operand& y);
  static Term relate(hlo::Direction direction, const Operand& x, const Operand& y);
  Id apply_to_all(Op op, ElementType result, Ids operands, hlo::Attributes attributes = {}) const;

  Builder* b_;
  Id id_;
};

}  // namespace hlod::passes
