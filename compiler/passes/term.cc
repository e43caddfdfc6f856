#include "compiler/passes/term.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/dim_lists.h"

namespace hlod::passes {

Term Term::iota(Builder& b, ElementType type, IntSpan dims, int64_t along) {
  return {b, b.add({Op::iota, b.array(type, dims), {}, {{Attr::index, {along}}}})};
}

Term Term::positions(Builder& b, IntSpan dims) {
  return iota(b, ElementType::u64, Ints{product(dims)}, 0).reshape(dims);
}

Term Term::concatenate(const std::vector<Term>& parts, int64_t along) {
  const Term& first = parts.front();
  if (parts.size() == 1) return first;
  Ints dims = first.dims();
  dims[along] = 0;
  Ids operands;
  for (const Term& part : parts) {
    dims[along] += part.dims()[along];
    operands.push_back(part.id());
  }
  Builder& b = *first.b_;
  return {b, b.add({Op::concatenate,
                    b.array(first.type(), dims),
                    std::move(operands),
                    {{Attr::dimensions, {along}}}})};
}

Term Term::resolve(const Operand& x, const Operand& other) {
  if (x.kind == Operand::Kind::term) return {*x.builder, x.id};
  Builder& b = *other.builder;
  const ElementType type = b.shape(other.id).element;
  if (x.kind == Operand::Kind::real) return {b, b.splat(type, {}, x.real)};
  if (is_integer(type)) {
    const uint64_t wrapped = x.integer & value_mask(type);
    const auto* bytes = reinterpret_cast<const char*>(&wrapped);
    return {b, b.constant(b.array(type, {}), std::string(bytes, byte_size(type)))};
  }
  return {b, b.splat(type, {}, static_cast<double>(static_cast<int64_t>(x.integer)))};
}

Id Term::apply_to_all(Op op, ElementType result, Ids operands, hlo::Attributes attributes) const {
  const Ints& dims =
      b_->shape(std::ranges::max(operands, {}, [&](Id x) { return b_->shape(x).rank(); })).dims;
  for (Id& operand : operands) {
    if (b_->shape(operand).dims != dims) operand = b_->broadcast(operand, dims);
  }
  return b_->add({op, b_->array(result, dims), std::move(operands), std::move(attributes)});
}

Term Term::apply(Op op) const {
  const bool gives_part = op == Op::real || op == Op::imag || op == Op::abs;
  return with(apply_to_all(op, gives_part ? component_type(type()) : type(), {id_}));
}

Term Term::combine(Op op, const Operand& x, const Operand& y) {
  const Term left = resolve(x, y), right = resolve(y, x);
  ElementType result = left.type();
  if (op == Op::complex) result = result == ElementType::f32 ? ElementType::c64 : ElementType::c128;
  return left.with(left.apply_to_all(op, result, {left.id(), right.id()}));
}

Term Term::relate(hlo::Direction direction, const Operand& x, const Operand& y) {
  const Term left = resolve(x, y), right = resolve(y, x);
  return left.with(left.apply_to_all(Op::compare, ElementType::pred, {left.id(), right.id()},
                                     {{Attr::direction, {static_cast<int64_t>(direction)}}}));
}

Term where(const Term& condition, Term::Operand if_true, Term::Operand if_false) {
  const Term yes = Term::resolve(if_true, if_false), no = Term::resolve(if_false, if_true);
  return yes.with(yes.apply_to_all(Op::select, yes.type(), {condition.id(), yes.id(), no.id()}));
}

Term Term::bitcast(ElementType to) const {
  if (to == type()) return *this;
  Ints result = dims();
  if (info(to).bits < info(type()).bits) result.push_back(info(type()).bits / info(to).bits);
  if (info(to).bits > info(type()).bits) result.pop_back();
  return with(b_->add({Op::bitcast_convert, b_->array(to, result), {id_}}));
}

Term Term::reinterpreted(ElementType to) const {
  if (info(to).bits == info(type()).bits) return bitcast(to);
  // HLO's own bitcast would pack several elements into the byte, so this one is marked.
  return with(b_->add({Op::bitcast_convert, b_->array(to, dims()), {id_}, {{Attr::index, {0}}}}));
}

Term Term::code() const {
  const Term stored = reinterpreted(unsigned_of_size(byte_size(type())));
  return is_sub_byte(type()) ? stored & value_mask(type()) : stored;
}

Term Term::decoded(ElementType element) const {
  const Term low = to(unsigned_of_size(byte_size(element)));
  return (is_sub_byte(element) ? low & value_mask(element) : low).reinterpreted(element);
}

Term Term::conjugate() const {
  if (!is_complex(type())) return *this;
  return apply(Op::real).apply(Op::complex, -apply(Op::imag));
}

Term Term::repeat(int64_t dim, int64_t size) const {
  Ints result = dims();
  result.insert(result.begin() + dim, size);
  return with(b_->broadcast(id_, result, other_dims(rank() + 1, Ints{dim})));
}

Term Term::slice(int64_t dim, int64_t start, int64_t limit) const {
  Ints starts(rank()), limits = dims();
  starts[dim] = start;
  limits[dim] = limit;
  return with(b_->slice(id_, std::move(starts), std::move(limits)));
}

Term Term::at(int64_t dim, int64_t index) const {
  return slice(dim, index, index + 1).reshape(picked(dims(), other_dims(rank(), Ints{dim})));
}

Term Term::pad(int64_t dim, int64_t low, int64_t high, Id value) const {
  Ints lows(rank()), highs(rank());
  lows[dim] = low;
  highs[dim] = high;
  return with(b_->pad(id_, value, std::move(lows), std::move(highs), Ints(rank())));
}

Term Term::reverse(Ints dims) const {
  return with(
      b_->add({Op::reverse, &b_->shape(id_), {id_}, {{Attr::dimensions, std::move(dims)}}}));
}

Term Term::transposed() const {
  return with(b_->transpose(id_, joined({counting(rank() - 2), {rank() - 1, rank() - 2}})));
}

Term Term::reduce(Op op, double initial, int64_t dim) const {
  return with(b_->reduce(op, id_, initial, {dim}));
}

}  // namespace hlod::passes
