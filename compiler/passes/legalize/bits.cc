// Ops that are expanded into integer arithmetic on bits.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {

using enum ElementType;

/// A 4-bit value is stored in a byte of its own, so a bitcast to or from a wider type has to unpack
/// or pack the bytes. The low bits come first.
std::optional<Id> expand_nibble_bitcast(Builder& b, const Instruction& in) {
  const Term x(b, in.operands[0]);
  const ElementType to = in.shape->element;
  if ((info(x.type()).bits == 4) == (info(to).bits == 4)) return std::nullopt;
  if (info(to).bits == 4) {
    const Term bytes = x.bitcast(u8);
    const Term pairs = bytes.repeat(bytes.rank(), 2);
    const Term nibbles = (pairs >> (Term::iota(b, u8, pairs.dims(), bytes.rank()) * 4)) & 15;
    return nibbles.to(to).reshape(in.shape->dims).id();
  }
  const Term pairs = (x.to(u8) & 15).reshape(Ints{in.shape->bytes(), 2});
  const Term bytes = pairs.at(1, 0) | (pairs.at(1, 1) << 4);
  const Ints per_element = byte_size(to) > 1 ? Ints{byte_size(to)} : Ints{};
  return bytes.reshape(joined({in.shape->dims, per_element})).bitcast(to).id();
}

/// The upper half of the double-width product. For 64 bits it is long multiplication in 32-bit
/// digits.
std::optional<Id> expand_mulhi(Builder& b, const Instruction& in) {
  const ElementType type = in.shape->element;
  const Term x = Term(b, in.operands[0]).to(u64);
  const Term y = Term(b, in.operands[1]).to(u64);
  if (info(type).bits < 64) return ((x * y) >> info(type).bits).to(type).id();

  constexpr uint64_t kLow = 0xffffffff;
  const Term first = (x >> 32) * (y & kLow) + (((x & kLow) * (y & kLow)) >> 32);
  const Term second = (x & kLow) * (y >> 32) + (first & kLow);
  const Term high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32);
  return (is_signed(type) ? high - (x >> 63) * y - (y >> 63) * x : high).to(type).id();
}

/// Neighbouring floats of one sign have neighbouring bit patterns. The comparisons are made on the
/// bits too, because arithmetic would take a denormal for zero.
std::optional<Id> expand_next_after(Builder& b, const Instruction& in) {
  const Term x(b, in.operands[0]), y(b, in.operands[1]);
  const ElementType word = unsigned_of_size(byte_size(x.type()));
  const uint64_t sign = uint64_t{1} << (info(word).bits - 1);
  const Term from = x.bitcast(word), to = y.bitcast(word);
  const Term from_size = from & (sign - 1), to_size = to & (sign - 1);
  const Term shrinks = (to_size < from_size) | ((from ^ to) >= sign);
  Term next = where(from_size == 0, (to & sign) | 1, where(shrinks, from - 1, from + 1));
  if (info(x.type()).specials == Specials::nan_is_minus_zero) next = where(next == sign, 0, next);
  const Term stays = (from == to) | ((from_size | to_size) == 0) | (y != y);
  return where(x != x, from, where(stays, to, next)).bitcast(x.type()).id();
}

}  // namespace hlod::passes
