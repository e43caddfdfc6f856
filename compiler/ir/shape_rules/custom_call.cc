#include <fmt/core.h>

#include <algorithm>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Returns the dimension of operand 0 that backend_config names. A negative one counts from the
/// end.
int64_t configured_axis(const Check& c) {
  const int rank = c.array(0).rank();
  const int64_t axis = c.number(Attr::config);
  c.require(axis >= -rank && axis < rank, "backend_config is not a dimension of the operand");
  return axis < 0 ? axis + rank : axis;
}

void require_index_type(const Check& c, const Shape& indices) {
  c.require(is_integer(indices.element) && info(indices.element).bits >= 32,
            "the indices must be integers of 32 or 64 bits");
}

Ints layout_at(const std::vector<Ints>& layouts, size_t array) {
  return array < layouts.size() ? layouts[array] : Ints();
}

}  // namespace

void custom_call(const Check& c) {
  const CustomCall& target = custom_call_of(c.instruction);
  if (target.arity != OpInfo::kVariadic && target.arity != c.operands()) {
    c.fail(fmt::format("{} takes {} operand{}", target.name, target.arity,
                       target.arity == 1 ? "" : "s"));
  }
  c.require(target.config == Config::ignored || !c.list(Attr::config).empty(),
            target.config == Config::number ? "backend_config should be a number"
            : target.config == Config::numbers
                ? "backend_config should be numbers, with commas"
                : "backend_config should begin with two flags, each 0 or 1");
  target.shape_rule(c);
}

void body_edge(const Check& c) {
  if (c.module.grid.partitions > 1) return;  // passes::partition checks it against its sharding.
  std::vector<const Shape*> arrays;
  for (int i = 0; i < c.operands(); ++i) {
    for (const Shape* leaf : leaves(&c.operand(i))) arrays.push_back(leaf);
  }
  c.require(arrays == leaves(&c.result()),
            "a module that is split across devices must say how many partitions it has. With "
            "one, the results must have the operands' shapes");
}

void top_k_call(const Check& c) {
  const Shape& x = c.array(0, kOrdered);
  const auto& results = c.result().members;
  c.require(x.rank() > 0 && results.size() == 2 && results[0]->rank() == x.rank(),
            "the result should be values and indices, of the operand's rank");
  Ints dims = x.dims;
  dims.back() = c.list(Attr::config).empty() ? results[0]->dims.back() : c.number(Attr::config);
  c.require(dims.back() >= 0 && dims.back() <= x.dims.back(),
            "k must lie within the last dimension");
  require_index_type(c, *results[1]);
  c.results_are({x.element, results[1]->element}, dims);
}

void arg_max(const Check& c) {
  const Shape& x = c.array(0, kOrdered);
  const int64_t axis = configured_axis(c);
  require_index_type(c, c.result());
  Ints kept = x.dims;
  kept[axis] = 1;
  if (c.result().dims != kept) c.result_is(c.result().element, sizes_without(x.dims, {&axis, 1}));
}

void softmax(const Check& c) {
  configured_axis(c);
  same_of(c, kFloat);
}

void resize(const Check& c) {
  const Shape& x = c.array(0, kNumber);
  c.require(x.rank() == 4 && c.result_array().rank() == 4, "images must have rank 4");
  const Ints& dims = c.result().dims;
  c.require(x.dims[1] > 0 && x.dims[2] > 0 && dims[1] > 0 && dims[2] > 0,
            "an image cannot be empty");
  c.result_is(x.element, Ints{x.dims[0], dims[1], dims[2], x.dims[3]});
}

void tile_move(const Check& c) {
  const bool is_shard = custom_call_of(c.instruction).kind == CustomCallKind::shard;
  const Shape& whole = is_shard ? c.array(0) : c.result_array();
  const Shape& tile = is_shard ? c.result_array() : c.array(0);
  c.require(tile.element == whole.element && tile.rank() == whole.rank(),
            "a tile must have the type and rank of the whole");
  c.require(std::ssize(c.list(Attr::config)) > whole.rank(),
            "backend_config should be a count of tiles for each dimension, and then the replicas");
  const auto [tiles, members, terms] = tiling_of(c.instruction);
  Ints sorted = members;
  std::ranges::sort(sorted);
  c.require(sorted == counting(std::ssize(members)), "backend_config must name each replica once");
  int64_t groups = std::ssize(members);
  for (int d = 0; d < whole.rank(); ++d) {
    c.require(tiles[d] > 0 && groups % tiles[d] == 0, "the replicas cannot share these tiles");
    c.require(tile.dims[d] * tiles[d] == whole.dims[d], "the tiles do not add up to the whole");
    groups /= tiles[d];
  }
}

void host_call(const Check&) {}

void foreign_call(const Check& c) {
  const ForeignCall call = foreign_call_of(c.instruction);
  std::vector<const Shape*> operands;
  for (int i = 0; i < c.operands(); ++i) {
    for (const Shape* leaf : leaves(&c.operand(i))) operands.push_back(leaf);
  }
  const std::vector<const Shape*> results = leaves(&c.result());
  const auto check_layouts = [&](const std::vector<Ints>& layouts, const auto& arrays) {
    c.require(layouts.size() <= arrays.size(), "it has more layouts than arrays");
    for (size_t i = 0; i < layouts.size(); ++i) {
      c.require(layouts[i].empty() ||
                    std::ranges::is_permutation(layouts[i], counting(arrays[i]->rank())),
                "a layout must name each dimension of its array once");
    }
  };
  check_layouts(call.operand_layouts, operands);
  check_layouts(call.result_layouts, results);

  std::vector<bool> is_updated(operands.size()), is_update(results.size());
  for (const auto& [operand, result] : call.aliases) {
    c.require(operand < std::ssize(operands) && result < std::ssize(results),
              "an alias must join an operand and a result");
    c.require(operands[operand] == results[result],
              "a result must have the shape of the operand that it aliases");
    c.require(layout_at(call.operand_layouts, operand) == layout_at(call.result_layouts, result),
              "a result must have the layout of the operand that it aliases");
    c.require(!is_updated[operand] && !is_update[result], "an array can be in only one alias");
    is_updated[operand] = is_update[result] = true;
  }
}

}  // namespace hlod::hlo::rules
