#include <algorithm>

#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

/// Checks the attributes that gather and scatter share, which relate the operand to the indices.
/// Returns the sizes of the indices' dimensions, without the index vector's.
Ints check_indexing(const Check& c, const Shape& x, const Shape& indices) {
  const int64_t vector_dim = c.number(Attr::index_vector_dim);
  c.require(vector_dim >= 0 && vector_dim <= indices.rank(), "index_vector_dim is out of range");
  c.list(Attr::index_map, vector_dim == indices.rank() ? 1 : indices.dims[vector_dim]);
  const Ints& index_map = c.dimensions(Attr::index_map, x.rank());
  const Ints& collapsed = c.dimensions(Attr::collapsed_dims, x.rank());
  c.require(std::ranges::is_sorted(collapsed), "the collapsed dimensions must be in rising order");

  const Ints& batching = c.dimensions(Attr::operand_batching_dims, x.rank());
  c.list(Attr::index_batching_dims, batching.size());
  const Ints& index_batching = c.dimensions(Attr::index_batching_dims, indices.rank());
  for (size_t i = 0; i < batching.size(); ++i) {
    c.require(!contains(collapsed, batching[i]) && !contains(index_map, batching[i]),
              "a batching dimension cannot also be collapsed or indexed");
    c.require(index_batching[i] != vector_dim, "the index vector cannot be a batching dimension");
    c.require(x.dims[batching[i]] == indices.dims[index_batching[i]],
              "the operand and the indices differ in the size of a batching dimension");
  }

  Ints positions = sizes_without(indices.dims, {&vector_dim, 1});
  const size_t window_rank = x.rank() - collapsed.size() - batching.size();
  c.list(Attr::window_dims, window_rank);
  const Ints& window_dims =
      c.dimensions(Attr::window_dims, static_cast<int>(positions.size() + window_rank));
  c.require(std::ranges::is_sorted(window_dims), "the window's dimensions must be in rising order");
  return positions;
}

/// Drops the collapsed and batching dimensions from sizes that have the operand's rank.
Ints window_of(const Check& c, IntSpan sizes) {
  return sizes_without(sizes, c.list(Attr::collapsed_dims), c.list(Attr::operand_batching_dims));
}

/// Returns the dimensions of an array that holds one window for each position.
Ints windows_at(const Check& c, Ints positions, IntSpan window) {
  const Ints& window_dims = c.list(Attr::window_dims);
  for (size_t i = 0; i < window.size(); ++i) {
    positions.insert(positions.begin() + window_dims[i], window[i]);
  }
  return positions;
}

}  // namespace

void gather(const Check& c) {
  const Shape& x = c.array(0);
  const Ints positions = check_indexing(c, x, c.array(1, kInteger));
  const Ints& sizes = c.list(Attr::slice_sizes, x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    c.require(sizes[d] >= 0 && sizes[d] <= x.dims[d], "the slice does not fit in the operand");
  }
  c.result_is(x.element, windows_at(c, positions, window_of(c, sizes)));

  for (const Attr dropped : {Attr::collapsed_dims, Attr::operand_batching_dims}) {
    for (const int64_t d : c.list(dropped)) {
      c.require(sizes[d] == 1 || (sizes[d] == 0 && c.result().elements() == 0),
                "a collapsed or batching dimension must have a slice size of 1");
    }
  }
}

void scatter(const Check& c) {
  const int count = c.operands() / 2;
  c.require(count > 0 && c.operands() % 2 == 1,
            "it needs some arrays, the indices, and an update for each array");
  const ElementTypes elements = combined_types(c, count);
  const Shape& x = c.array(0);
  const Ints positions = check_indexing(c, x, c.array(count, kInteger));

  const Shape& update = c.array(count + 1);
  const Ints bounds = window_of(c, x.dims);
  c.require(update.dims.size() == positions.size() + bounds.size(),
            "the update's rank does not match the indices and the window");
  Ints window;
  for (const int64_t d : c.list(Attr::window_dims)) {
    c.require(update.dims[d] <= bounds[window.size()], "the window does not fit in the operand");
    window.push_back(update.dims[d]);
  }
  const Ints update_dims = windows_at(c, positions, window);
  for (int i = 0; i < count; ++i) operand_converts_to(c, count + 1 + i, elements[i], update_dims);
  c.reducer_is(0, elements);
  c.results_are(elements, x.dims);
}

}  // namespace hlod::hlo::rules
