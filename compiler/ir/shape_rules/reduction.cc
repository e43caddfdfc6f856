#include "compiler/ir/dim_lists.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Checks that two lists of dimensions, one for each operand, have equal sizes, and returns those.
Ints paired_sizes(const Check& c, Attr of_lhs, Attr of_rhs, std::string_view mismatch) {
  const Ints& left = c.dimensions(of_lhs, c.array(0).rank());
  const Ints& right = c.dimensions(of_rhs, c.array(1).rank());
  c.list(of_rhs, left.size());
  Ints sizes;
  for (size_t i = 0; i < left.size(); ++i) {
    sizes.push_back(c.array(0).dims[left[i]]);
    c.require(sizes.back() == c.array(1).dims[right[i]], mismatch);
  }
  return sizes;
}

void append_free_sizes(const Check& c, int operand, Attr batch, Attr contracting, Ints& dims) {
  for (const int64_t d : c.list(batch)) {
    c.require(!contains(c.list(contracting), d), "a batch dimension cannot also be contracted");
  }
  const Ints free = sizes_without(c.array(operand).dims, c.list(batch), c.list(contracting));
  dims.insert(dims.end(), free.begin(), free.end());
}

/// The sizes of a dot's result: the batch, and then the free dimensions of each operand.
Ints product_sizes(const Check& c) {
  using enum Attr;
  paired_sizes(c, lhs_contracting, rhs_contracting, "the contracting dimensions differ in size");
  Ints dims = paired_sizes(c, lhs_batch, rhs_batch, "the batch dimensions differ in size");
  append_free_sizes(c, 0, lhs_batch, lhs_contracting, dims);
  append_free_sizes(c, 1, rhs_batch, rhs_contracting, dims);
  return dims;
}

/// Checks that operands 1 to `count` hold a value for each feature, and returns their type.
ArrayType per_feature(const Check& c, int count) {
  const Shape& x = c.array(0, kFloat);
  ArrayType type{x.element, {x.dims[c.dimension(Attr::index, x.rank())]}};
  for (int i = 1; i <= count; ++i) c.operand_is(i, type.element, type.dims);
  return type;
}

}  // namespace

void reduce(const Check& c) {
  const ElementTypes elements = reduced_types(c);
  const Shape& x = c.array(0);
  c.results_are(elements, sizes_without(x.dims, c.dimensions(Attr::dimensions, x.rank())));
}

void dot(const Check& c) { c.result_is(c.result_array().element, product_sizes(c)); }

void ragged_dot(const Check& c) {
  using enum Attr;
  Ints dims = product_sizes(c);
  const Shape &lhs = c.array(0), &rhs = c.array(1), &sizes = c.array(2, kInteger);
  c.require(sizes.rank() > 0, "the group sizes cannot be a scalar");
  const int64_t groups = sizes.dims.back(), ragged = c.dimension(lhs_ragged, lhs.rank());
  const Ints &batch = c.list(lhs_batch), &summed = c.list(lhs_contracting);
  const Ints rows = other_dims(lhs.rank(), joined({batch, summed}));

  // The sizes may differ along the batch, and along the earlier dimensions of the ragged one's
  // kind.
  Ints outer = joined({batch, contains(summed, ragged) ? summed : rows});
  outer.resize(position_in(outer, ragged));
  if (sizes.rank() > 1) c.operand_is(2, sizes.element, joined({picked(lhs.dims, outer), {groups}}));

  if (contains(rows, ragged)) {
    const Ints columns =
        other_dims(rhs.rank(), joined({c.list(rhs_batch), c.list(rhs_contracting)}));
    const int64_t group = c.dimension(rhs_group, rhs.rank());
    c.require(contains(columns, group), "the group dimension cannot be a batch or contracting one");
    c.require(rhs.dims[group] == groups, "the group dimension must have a matrix for each group");
    dims.erase(dims.end() - std::ssize(columns) + position_in(columns, group));
  } else {
    c.list(rhs_group, 0);
    if (contains(summed, ragged)) dims.insert(dims.begin(), groups);
  }
  c.result_is(c.result_array().element, dims);
}

void sort(const Check& c) {
  const ElementTypes elements = c.parallel_arrays(0, c.operands());
  c.dimension(Attr::dimensions, c.array(0).rank());
  ElementTypes pairs;
  for (const ElementType element : elements) pairs.insert(pairs.end(), 2, element);
  c.scalar_callee_is(0, pairs, {ElementType::pred});
  c.results_are(elements, c.array(0).dims);
}

void topk(const Check& c) {
  const Shape& x = c.array(0, kOrdered);
  const int64_t k = c.number(Attr::k);
  c.require(x.rank() > 0 && k >= 0 && k <= x.dims.back(), "k must lie within the last dimension");
  Ints dims = x.dims;
  dims.back() = k;
  // The TopK custom call becomes this op, and its indices may be of another type.
  const auto& results = c.result().members;
  const bool names_type = c.is_flat && results.size() == 2;
  c.results_are({x.element, names_type ? results[1]->element : ElementType::s32}, dims);
}

void batch_norm_inference(const Check& c) {
  per_feature(c, 4);
  c.result_is(c.array(0));
}

void batch_norm_training(const Check& c) {
  const ArrayType statistic = per_feature(c, 2);
  c.result_is_tuple({c.array(0), statistic, statistic});
}

void batch_norm_grad(const Check& c) {
  const ArrayType statistic = per_feature(c, 3);
  c.operand_is(4, c.array(0).element, c.array(0).dims);
  c.result_is_tuple({c.array(0), statistic, statistic});
}

}  // namespace hlod::hlo::rules
