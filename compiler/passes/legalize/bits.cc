// Ops that are expanded into integer arithmetic on bits.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {

using enum ElementType;

/// A value of fewer than 8 bits is stored in a byte of its own, so a bitcast to or from a wider
/// type has to unpack or pack the bytes. The low bits come first.
std::optional<Id> expand_sub_byte_bitcast(Builder& b, const Instruction& in) {
  const Term x(b, in.operands[0]);
  const ElementType to = in.shape->element;
  const int from_bits = info(x.type()).bits, to_bits = info(to).bits;
  if (x.dims() == in.shape->dims || std::min(from_bits, to_bits) >= 8) return std::nullopt;
  if (to_bits < from_bits) {
    const Term bytes = is_sub_byte(x.type()) ? x.code() : x.bitcast(u8);
    const Term copies = bytes.repeat(bytes.rank(), std::min(from_bits, 8) / to_bits);
    const Term places = Term::iota(b, u8, copies.dims(), bytes.rank()) * to_bits;
    return (copies >> places).decoded(to).reshape(in.shape->dims).id();
  }
  const int per_byte = std::min(to_bits, 8) / from_bits;
  const Term parts = x.code().reshape(Ints{in.shape->bytes(), per_byte});
  Term bytes = parts.at(1, 0);
  for (int i = 1; i < per_byte; ++i) bytes = bytes | (parts.at(1, i) << (i * from_bits));
  if (byte_size(to) == 1) return bytes.reshape(in.shape->dims).decoded(to).id();
  return bytes.reshape(joined({in.shape->dims, {byte_size(to)}})).bitcast(to).id();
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
  const uint64_t sign = sign_mask(x.type()), magnitude = value_mask(x.type()) ^ sign;
  const Term from = x.code(), to = y.code();
  const Term from_size = from & magnitude, to_size = to & magnitude;
  const Term shrinks = (to_size < from_size) | ((from ^ to) > magnitude);
  Term next = where(from_size == 0, (to & sign) | 1, where(shrinks, from - 1, from + 1));
  if (info(x.type()).specials == Specials::nan_is_minus_zero) next = where(next == sign, 0, next);
  const Term stays = (from == to) | ((from_size | to_size) == 0) | (y != y);
  return where(x != x, from, where(stays, to, next)).decoded(x.type()).id();
}

}  // namespace hlod::passes
