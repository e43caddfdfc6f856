#include "tests/reference/ops.h"

namespace hlod::reference {

Arrays iota(const Step& step) {
  const int64_t dim = step.number(Attr::index);
  return {tabulate(step.result(), [&](const Ints& index) {
    return converted(wrapped(ElementType::s64, index[dim]), step.result().element);
  })};
}

Arrays broadcast(const Step& step) {
  const Ints& dims = step.list(Attr::dimensions);
  Ints from(dims.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) from[d] = index[dims[d]];
    return step.operand(0).get(from);
  })};
}

Arrays transpose(const Step& step) {
  const Ints& order = step.list(Attr::dimensions);
  Ints from(order.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) from[order[d]] = index[d];
    return step.operand(0).get(from);
  })};
}

Arrays slice(const Step& step) {
  const Ints &starts = step.list(Attr::slice_starts), &strides = step.list(Attr::slice_strides);
  Ints from(starts.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) from[d] = starts[d] + index[d] * strides[d];
    return step.operand(0).get(from);
  })};
}

Arrays reverse(const Step& step) {
  const Array& x = step.operand(0);
  const Ints& reversed = step.list(Attr::dimensions);
  Ints from;
  return {tabulate(x.type, [&](const Ints& index) {
    from = index;
    for (const int64_t d : reversed) from[d] = x.type.dims[d] - 1 - index[d];
    return x.get(from);
  })};
}

Array box_of(const Array& x, const Ints& starts, const Ints& dims) {
  Ints from(dims.size());
  return tabulate({x.type.element, dims}, [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) from[d] = starts[d] + index[d];
    return x.get(from);
  });
}

Array concatenated(const SharedArrays& pieces, int64_t dim) {
  ArrayType type = pieces[0]->type;
  type.dims[dim] = 0;
  for (const auto& piece : pieces) type.dims[dim] += piece->type.dims[dim];
  Ints from;
  return tabulate(type, [&](const Ints& index) {
    from = index;
    auto piece = pieces.begin();
    while (from[dim] >= (*piece)->type.dims[dim]) from[dim] -= (*piece++)->type.dims[dim];
    return (*piece)->get(from);
  });
}

Arrays concatenate(const Step& step) {
  return {concatenated(step.operands, step.number(Attr::dimensions))};
}

std::optional<int64_t> unpadded(int64_t place, int64_t low, int64_t spacing, int64_t size) {
  const int64_t spread = place - low;
  if (spread < 0 || spread % spacing != 0 || spread / spacing >= size) return std::nullopt;
  return spread / spacing;
}

Arrays pad(const Step& step) {
  const Array& x = step.operand(0);
  const Ints &low = step.list(Attr::padding_low), &interior = step.list(Attr::padding_interior);
  Ints from(low.size());
  return {tabulate(step.result(), [&](const Ints& index) {
    for (size_t d = 0; d < from.size(); ++d) {
      const auto source = unpadded(index[d], low[d], interior[d] + 1, x.type.dims[d]);
      if (!source) return step.operand(1).get(0);
      from[d] = *source;
    }
    return x.get(from);
  })};
}

}  // namespace hlod::reference
