#include "compiler/read/stablehlo/emitter.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/dim_lists.h"

namespace hlod::stablehlo {

const Shape* Emitter::tuple_shape(const Ids& members) {
  std::vector<const Shape*> shapes(members.size());
  std::ranges::transform(members, shapes.begin(), [&](Id id) { return &shape(id); });
  return builder_.tuple(std::move(shapes));
}

const Shape& Emitter::array_shape(Id id) const {
  if (!shape(id).is_array()) refuse("it takes tensors, and not tuples or tokens");
  return shape(id);
}

Id Emitter::add(Op op, const Shape* shape, Ids operands, Attributes attributes,
                std::vector<ComputationId> calls) {
  computation_.instructions.push_back({.op = op,
                                       .shape = shape,
                                       .operands = std::move(operands),
                                       .attributes = std::move(attributes),
                                       .calls = std::move(calls),
                                       .origin = origin_});
  return computation_.size() - 1;
}

Id Emitter::constant(const Shape* shape, std::string elements) {
  return add(Op::constant, shape, {},
             {{Attr::literal, {builder_.add_literal(std::move(elements))}}});
}

Id Emitter::splat(ElementType element, IntSpan dims, int value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  const Id scalar = constant(array(ElementType::s32, {}), {bytes.begin(), bytes.end()});
  return broadcast(convert(scalar, element), dims);
}

Id Emitter::tuple(Ids members) {
  const Shape* shape = tuple_shape(members);
  return add(Op::tuple, shape, std::move(members));
}

Id Emitter::member(Id tuple, size_t index) {
  return add(Op::get_tuple_element, shape(tuple).members[index], {tuple},
             {{Attr::index, {static_cast<int64_t>(index)}}});
}

Ids Emitter::members(Id tuple) {
  Ids all(shape(tuple).members.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = member(tuple, i);
  return all;
}

Id Emitter::apply(Op op, Ids operands) {
  const Shape* result = &shape(operands.back());
  return add(op, result, std::move(operands));
}

Id Emitter::compare(Id x, hlo::Direction direction, Id y) {
  return add(Op::compare, array(ElementType::pred, shape(x).dims), {x, y},
             {{Attr::direction, {static_cast<int64_t>(direction)}}});
}

Id Emitter::slice(Id x, Ints starts, IntSpan dims, Ints strides) {
  const Shape* result = array(array_shape(x).element, dims);
  Ints limits = starts;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] > 0) limits[d] += (dims[d] - 1) * strides[d] + 1;
  }
  return add(Op::slice, result, {x},
             {{Attr::slice_starts, std::move(starts)},
              {Attr::slice_limits, std::move(limits)},
              {Attr::slice_strides, std::move(strides)}});
}

Id Emitter::convert(Id x, ElementType element) {
  if (array_shape(x).element == element) return x;
  return add(Op::convert, array(element, shape(x).dims), {x});
}

Id Emitter::reshape(Id x, IntSpan dims) {
  if (std::ranges::equal(array_shape(x).dims, dims)) return x;
  return add(Op::reshape, array(shape(x).element, dims), {x});
}

Id Emitter::transpose(Id x, Ints permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  const Shape* result = array(array_shape(x).element, picked(shape(x).dims, permutation));
  return add(Op::transpose, result, {x}, {{Attr::dimensions, std::move(permutation)}});
}

Id Emitter::broadcast(Id x, IntSpan dims, const Ints& places) {
  const Shape& from = array_shape(x);
  const Shape* result = array(from.element, dims);
  if (std::ssize(places) != from.rank()) {
    refuse("broadcast_dimensions should have length {}, the operand's rank", from.rank());
  }
  Ints kept, sizes;
  for (int d = 0; d < from.rank(); ++d) {
    const int64_t place = places[d];
    if (place < 0 || place >= result->rank() || contains(IntSpan(places).first(d), place)) {
      refuse("broadcast_dimensions must name distinct dimensions of {}", to_string(*result));
    }
    if (from.dims[d] == dims[place]) {
      kept.push_back(place);
      sizes.push_back(from.dims[d]);
    } else if (from.dims[d] != 1) {
      refuse("dimension {} of {} cannot be broadcast to dimension {} of {}", d, to_string(from),
             place, to_string(*result));
    }
  }
  x = reshape(x, sizes);
  if (!std::ranges::is_sorted(kept)) {
    Ints order = counting(std::ssize(kept));
    std::ranges::sort(order, {}, [&](int64_t d) { return kept[d]; });
    std::ranges::sort(kept);
    x = transpose(x, std::move(order));
  }
  if (kept.size() == dims.size()) return x;
  return add(Op::broadcast, result, {x}, {{Attr::dimensions, std::move(kept)}});
}

}  // namespace hlod::stablehlo
