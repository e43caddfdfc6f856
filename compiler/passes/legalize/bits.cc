#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {

using enum ElementType;

/// A 4-bit value has a byte to itself, so wider types are taken apart or put together, low bits
/// first.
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

/// The upper half of the whole product.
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

}  // namespace hlod::passes
