// Frameworks write a roll as two slices of an array, joined in the other order. A concatenate is
// always stored, so a periodic stencil would first make a copy of its grid for each neighbour. This
// rule makes the roll a gather of whole rows, which is a view, and so fuses into its users.

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {

std::optional<Id> roll_as_gather(Builder& b, const Instruction& in) {
  // Each row that moves must fill vectors, or its elements would be gathered one by one.
  constexpr int64_t kShortestRow = 32;
  const int64_t dim = in.attributes.number(Attr::dimensions);
  const Ints& dims = in.shape->dims;
  if (in.operands.size() != 2 || product(IntSpan(dims).subspan(dim + 1)) < kShortestRow) {
    return std::nullopt;
  }
  const Instruction &end = b[in.operands[0]], &start = b[in.operands[1]];
  if (end.op != Op::slice || start.op != Op::slice || end.operands != start.operands) {
    return std::nullopt;
  }
  const Id x = end.operands[0];
  const int64_t length = dims[dim], shift = start.shape->dims[dim];
  const auto begins_at = [&](const Instruction& slice, int64_t first) {
    Ints starts(dims.size());
    starts[dim] = first;
    return slice.attributes.list(Attr::slice_starts) == starts &&
           slice.attributes.list(Attr::slice_strides) == Ints(dims.size(), 1);
  };
  if (b.shape(x).dims != dims || !begins_at(start, 0) || !begins_at(end, shift))
    return std::nullopt;

  // Through another view, the index of a row could take divisions for each element.
  const Id whole = b[x].op == Op::reshape ? b[x].operands[0] : x;
  if (has(b[whole].op, hlo::view) && b[x].op != Op::gather) return std::nullopt;

  const Term row = Term::iota(b, ElementType::s64, Ints{length}, 0);
  const Term source = where(row < length - shift, row + shift, row - (length - shift));
  Ints sizes = dims;
  sizes[dim] = 1;
  return b.add({Op::gather,
                in.shape,
                {x, source.id()},
                {{Attr::window_dims, other_dims(in.shape->rank(), Ints{dim})},
                 {Attr::collapsed_dims, {dim}},
                 {Attr::index_map, {dim}},
                 {Attr::index_vector_dim, {1}},
                 {Attr::slice_sizes, std::move(sizes)}}});
}

}  // namespace hlod::passes
