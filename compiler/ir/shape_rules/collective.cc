#include <algorithm>
#include <functional>

#include "compiler/ir/bounds.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

void require_distinct_ids(const Check& c, Ints ids, std::string_view repeated) {
  std::ranges::sort(ids);
  c.require(ids.empty() || ids.front() >= 0, "a replica's number cannot be negative");
  c.require(std::ranges::adjacent_find(ids) == ids.end(), repeated);
}

void check_groups(const Check& c) {
  c.require(!contains(c.list(Attr::group_sizes), 0), "a group cannot be empty");
  require_distinct_ids(c, c.list(Attr::group_members), "replica_groups names a replica twice");
}

/// Returns the size that all groups must share, or 0 if one group holds every replica.
int64_t group_size(const Check& c) {
  check_groups(c);
  const Ints& sizes = c.list(Attr::group_sizes);
  c.require(std::ranges::adjacent_find(sizes, std::not_equal_to{}) == sizes.end(),
            "the groups must be of one size");
  const bool names_replicas =
      id_kind(c.instruction.op, c.instruction.attributes) == IdKind::whole_replica;
  const int64_t each = names_replicas ? std::min(c.module.grid.partitions, kMaxGroupMembers) : 1;
  return c.number(Attr::group_sizes) * each;
}

/// Returns the shape of the result for operand `i`. With several operands, that is a tuple's
/// member.
const Shape& result_for(const Check& c, int i) {
  c.require(c.operands() > 0, "it needs an operand");
  if (c.operands() == 1 && c.result().is_array()) return c.result();
  c.require(std::ssize(c.result().members) == c.operands() && c.result().members[i]->is_array(),
            "the result should hold one array for each operand");
  return *c.result().members[i];
}

void results_match_operands(const Check& c) {
  for (int i = 0; i < std::max(c.operands(), 1); ++i) {
    c.require(&result_for(c, i) == &c.array(i), "each result should have its operand's shape");
  }
}

/// Checks an all-gather or reduce-scatter. Along one dimension, the larger array must be the
/// smaller one times the number of replicas in a group.
void check_parts(const Check& c, bool operands_are_parts) {
  int64_t members = group_size(c);
  for (int i = 0; i < std::max(c.operands(), 1); ++i) {
    const Shape& part = operands_are_parts ? c.array(i) : result_for(c, i);
    const Shape& whole = operands_are_parts ? result_for(c, i) : c.array(i);
    c.require(part.element == whole.element && part.rank() == whole.rank(),
              "each result should have its operand's element type and rank");
    const int d = c.dimension(Attr::dimensions, whole.rank());
    if (members == 0 && part.dims[d] > 0)
      members = std::max<int64_t>(whole.dims[d] / part.dims[d], 1);
    Ints dims = part.dims;
    c.require(!__builtin_mul_overflow(dims[d], members, &dims[d]) && dims == whole.dims,
              "operands and results should differ only along the given dimension, by a factor of "
              "the group's size");
  }
}

void check_reducer(const Check& c) {
  for (int i = 0; i < c.operands(); ++i) c.reducer_is(0, {c.array(i).element});
}

}  // namespace

void all_reduce(const Check& c) {
  check_groups(c);
  results_match_operands(c);
  check_reducer(c);
}

void all_gather(const Check& c) { check_parts(c, true); }

void reduce_scatter(const Check& c) {
  check_parts(c, false);
  check_reducer(c);
}

void all_to_all(const Check& c) {
  const int64_t members = group_size(c);
  results_match_operands(c);
  const Shape& x = c.array(0);
  if (c.list(Attr::dimensions).empty()) {
    c.require(c.result().is_tuple(), "without a dimension to split, the result must be a tuple");
    c.require(members == 0 || members == c.operands(),
              "it needs one operand for each member of a group");
    for (int i = 1; i < c.operands(); ++i) c.operand_is(i, x.element, x.dims);
  } else {
    c.result_is(x);
    const int64_t size = x.dims[c.dimension(Attr::dimensions, x.rank())];
    c.require(members == 0 || size % members == 0, "the group's size must divide the dimension");
  }
}

void collective_permute(const Check& c) {
  results_match_operands(c);
  const Ints& pairs = c.list(Attr::source_targets);
  Ints ends[2];
  for (size_t i = 0; i < pairs.size(); ++i) ends[i % 2].push_back(pairs[i]);
  require_distinct_ids(c, ends[0], "a replica can be the source of only one pair");
  require_distinct_ids(c, ends[1], "a replica can be the target of only one pair");
}

void collective_broadcast(const Check& c) {
  check_groups(c);
  results_match_operands(c);
}

void device_id(const Check& c) { c.result_is(ElementType::u32, {}); }

void exchange(const Check& c) { c.result_is(c.array(0).element, c.result_array().dims); }

}  // namespace hlod::hlo::rules
