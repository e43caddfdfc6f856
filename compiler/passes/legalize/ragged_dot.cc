// A ragged dot cuts one dimension of its left operand into consecutive groups, whose sizes are only
// known at run time. Here it becomes one plain dot that covers every group, and masks that keep the
// part that belongs to each. So it costs as much as a plain dot for each group.

#include <algorithm>

#include "compiler/ir/dim_lists.h"
#include "compiler/passes/rules.h"
#include "compiler/passes/term.h"

namespace hlod::passes {
namespace {

/// Keeps the elements of `x` whose index along `ragged` lies in the group that their index along
/// `group` names, and zeroes the rest. Unless `sizes` is a vector, it also varies along `outer`.
Term masked_by_group(Builder& b, const Term& x, const Term& sizes, const Ints& outer, int64_t group,
                     int64_t ragged) {
  const Ints mapped = sizes.rank() == 1 ? Ints{group} : joined({outer, {group}});
  const auto spread = [&](const Term& bounds) {
    return Term(b, b.broadcast(bounds.id(), x.dims(), mapped));
  };
  const Term ends(b, running_sums(b, sizes.id(), sizes.rank() - 1));
  const Term index = Term::iota(b, sizes.type(), x.dims(), ragged);
  const Term has_begun = index >= spread(ends - sizes);
  return where(has_begun & (index < spread(ends)), x, 0);
}

/// The dimension numbers after a new first dimension has been added.
Ints moved_up(Ints dims) {
  for (int64_t& dim : dims) ++dim;
  return dims;
}

/// [b, m, k] by [b, k, n] gives [g, b, m, n], with the terms of one group of k in each product.
Id with_ragged_terms(Builder& b, const Instruction& in, const Term& sizes, int64_t which) {
  hlo::Attributes attributes;
  const auto grouped = [&](Id operand, Attr batch_attr, Attr summed_attr) {
    const Ints batch = moved_up(in.attributes.list(batch_attr));
    const Ints summed = moved_up(in.attributes.list(summed_attr));
    attributes.set(batch_attr, joined({{0}, batch}));
    attributes.set(summed_attr, summed);
    const Ints outer = joined({batch, picked(summed, counting(which))});
    const Term copies = Term(b, operand).repeat(0, sizes.dims().back());
    return masked_by_group(b, copies, sizes, outer, 0, summed[which]).id();
  };
  const Ids operands = {grouped(in.operands[0], Attr::lhs_batch, Attr::lhs_contracting),
                        grouped(in.operands[1], Attr::rhs_batch, Attr::rhs_contracting)};
  return b.add({Op::dot, in.shape, operands, attributes});
}

/// [b, m, k] by [g, b, k, n] gives [b, m, n], where each row of m meets its own group's matrix.
/// The mask is on the products, so a NaN in one group's matrix stays out of the others' rows.
Id with_ragged_rows(Builder& b, const Instruction& in, const Term& sizes,
                    const hlo::Attributes& plain) {
  const int64_t batches = std::ssize(plain.list(Attr::lhs_batch));
  const auto free_dims = [&](int operand, Attr batch, Attr summed) {
    return other_dims(b.shape(in.operands[operand]).rank(),
                      joined({plain.list(batch), plain.list(summed)}));
  };
  const Ints rows = free_dims(0, Attr::lhs_batch, Attr::lhs_contracting);
  const Ints columns = free_dims(1, Attr::rhs_batch, Attr::rhs_contracting);
  const int64_t ragged = batches + position_in(rows, in.attributes.number(Attr::lhs_ragged));
  const int64_t group =
      batches + std::ssize(rows) + position_in(columns, in.attributes.number(Attr::rhs_group));
  Ints dims = in.shape->dims;
  dims.insert(dims.begin() + group, sizes.dims().back());
  const Shape* shape = b.array(in.shape->element, dims);
  const Term products(b, b.add({Op::dot, shape, {in.operands[0], in.operands[1]}, plain}));
  return b.sum(masked_by_group(b, products, sizes, counting(ragged), group, ragged).id(), {group});
}

}  // namespace

std::optional<Id> expand_ragged_dot(Builder& b, const Instruction& in) {
  const Term sizes = Term(b, in.operands[2]).to(ElementType::s64);
  const int64_t ragged = in.attributes.number(Attr::lhs_ragged);
  if (const Ints& summed = in.attributes.list(Attr::lhs_contracting); contains(summed, ragged)) {
    return with_ragged_terms(b, in, sizes, position_in(summed, ragged));
  }
  hlo::Attributes plain = in.attributes;
  plain.set(Attr::lhs_ragged, {});
  plain.set(Attr::rhs_group, {});
  if (!contains(plain.list(Attr::lhs_batch), ragged)) return with_ragged_rows(b, in, sizes, plain);
  // Groups of whole matrices change no product.
  return b.add({Op::dot, in.shape, {in.operands[0], in.operands[1]}, plain});
}

}  // namespace hlod::passes
