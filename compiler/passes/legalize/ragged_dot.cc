// A ragged dot cuts one dimension of its left operand into consecutive groups, whose sizes are only
// known at run time. On floats it is brought into the canonical form that its kernel takes. In
// other types it becomes one plain dot that covers every group, and masks that keep the part that
// belongs to each, which costs as much as a plain dot for each group.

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

/// The canonical ragged dot is [g, batch..., m, k] by [g, batch..., k, n], with s64 sizes of
/// [batch..., g]. It cuts k and gives [g, batch..., m, n], or cuts m and gives [batch..., m, n].
/// An operand that all groups share is a broadcast, which the kernel takes as a stride of zero.
Id canonical_ragged_dot(Builder& b, const Instruction& in, Term sizes, ElementType type) {
  const Term lhs = Term(b, in.operands[0]).to(type), rhs = Term(b, in.operands[1]).to(type);
  const auto list = [&](Attr attr) -> const Ints& { return in.attributes.list(attr); };
  const Ints &lhs_summed = list(Attr::lhs_contracting), &rhs_summed = list(Attr::rhs_contracting);
  const Ints rows = other_dims(lhs.rank(), joined({list(Attr::lhs_batch), lhs_summed}));
  const Ints columns =
      other_dims(rhs.rank(), joined({list(Attr::rhs_batch), rhs_summed, list(Attr::rhs_group)}));
  const int64_t ragged = in.attributes.number(Attr::lhs_ragged), groups = sizes.dims().back();
  const bool cuts_terms = contains(lhs_summed, ragged);

  // Among the dimensions of the ragged one's kind, the earlier ones act as a further batch
  // dimension, and the later ones make each group longer.
  const Ints kin = picked(lhs.dims(), cuts_terms ? lhs_summed : rows);
  const int64_t place = position_in(cuts_terms ? lhs_summed : rows, ragged);
  const int64_t earlier = product(IntSpan(kin).first(place));
  const int64_t later = product(IntSpan(kin).subspan(place + 1));
  const Ints batch = picked(lhs.dims(), list(Attr::lhs_batch));
  const Ints outer = joined({batch, {earlier}});
  const int64_t m = product(picked(lhs.dims(), rows)) / (cuts_terms ? 1 : earlier);
  const int64_t k = product(picked(lhs.dims(), lhs_summed)) / (cuts_terms ? earlier : 1);
  const int64_t n = product(picked(rhs.dims(), columns));
  const int64_t rank = std::ssize(outer);

  const auto arranged = [&](const Term& x, const Ints& order, const Ints& dims) {
    return Term(b, b.transpose(x.id(), order)).reshape(dims);
  };
  const Ints lhs_order = cuts_terms ? joined({list(Attr::lhs_batch), lhs_summed, rows})
                                    : joined({list(Attr::lhs_batch), rows, lhs_summed});
  const Ints rhs_order =
      joined({list(Attr::rhs_group), list(Attr::rhs_batch), rhs_summed, columns});
  const Term left = cuts_terms ? arranged(lhs, lhs_order, joined({outer, {k, m}})).transposed()
                               : arranged(lhs, lhs_order, joined({outer, {m, k}}));
  const Term right =
      cuts_terms
          ? arranged(rhs, rhs_order, joined({outer, {k, n}})).repeat(0, groups)
          : arranged(rhs, rhs_order, joined({{groups}, batch, {k, n}})).repeat(rank, earlier);
  const Ints size_dims = joined({outer, {groups}});
  sizes = sizes.rank() == 1 ? Term(b, b.broadcast(sizes.id(), size_dims, {rank}))
                            : sizes.reshape(size_dims);

  const Ints dims = joined({cuts_terms ? Ints{groups} : Ints{}, outer, {m, n}});
  Id result = b.add({Op::ragged_dot,
                     b.array(type, dims),
                     {left.repeat(0, groups).id(), right.id(), (sizes * later).id()},
                     {{Attr::index, {cuts_terms}}}});
  if (cuts_terms && earlier > 1) result = b.sum(result, {rank});
  return b.convert(b.reshape(result, in.shape->dims), in.shape->element);
}

}  // namespace

std::optional<Id> expand_ragged_dot(Builder& b, const Instruction& in) {
  if (!in.attributes.list(Attr::index).empty()) return std::nullopt;
  hlo::Attributes plain = in.attributes;
  plain.set(Attr::lhs_ragged, {});
  plain.set(Attr::rhs_group, {});
  const int64_t ragged = in.attributes.number(Attr::lhs_ragged);
  if (contains(plain.list(Attr::lhs_batch), ragged)) {
    // Groups of whole matrices change no product.
    return b.add({Op::dot, in.shape, {in.operands[0], in.operands[1]}, plain});
  }
  if (std::ranges::any_of(in.operands, [&](Id x) { return b.shape(x).elements() == 0; })) {
    return b.splat(in.shape->element, in.shape->dims, 0);
  }
  const int64_t extent = b.shape(in.operands[0]).dims[ragged];
  const Term given = Term(b, in.operands[2]).to(ElementType::s64);
  const Term sizes = given.apply(Op::maximum, 0).apply(Op::minimum, extent);
  if (const ElementType type = working_type(b, in); is_float(type)) {
    return canonical_ragged_dot(b, in, sizes, type);
  }
  const Ints& summed = plain.list(Attr::lhs_contracting);
  return contains(summed, ragged) ? with_ragged_terms(b, in, sizes, position_in(summed, ragged))
                                  : with_ragged_rows(b, in, sizes, plain);
}

}  // namespace hlod::passes
