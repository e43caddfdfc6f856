// Generators for the ops that move elements: views, slices, pads, gather and scatter.
#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

ElementType index_type(Random& rng) {
  return rng.among({s32, s32, s32, s64, u32, s8, u8, s16, u64});
}

/// Picks the dimensions of a slice within `dims`. Each is often the full size.
Ints box_in(Random& rng, Ints dims) {
  for (int64_t& size : dims) {
    if (size > 0 && rng.one_in(2)) size = rng.one_in(3) ? 1 : rng.between(1, size);
    if (rng.one_in(60)) size = 0;
  }
  return dims;
}

void add_starts(Scope& s, const Ints& dims, Values& operands) {
  const ArrayType type{index_type(s.rng), {}};
  for (const int64_t size : dims) operands.push_back(s.indices(type, size));
}

/// Adds a reshape that regroups the prime factors of all the dimensions, or of the later ones.
void reshape(Scope& s, Value x) {
  const int kept = x.rank() > 0 && s.rng.one_in(2) ? 1 : 0;
  Ints dims(s.rng.between(1, 3), 1);
  int64_t rest = product(IntSpan(x.dims).subspan(kept));
  if (rest == 0) dims[0] = 0;
  for (int64_t prime = 2; rest > 1; ++prime) {
    for (; rest % prime == 0; rest /= prime) dims[s.rng.below(dims.size())] *= prime;
  }
  if (kept) dims.insert(dims.begin(), x.dims[0]);
  s.offer(s.reshape(x, x.elements() == 1 && s.rng.one_in(2) ? Ints{} : dims));
}

Value transposed(Scope& s, const Value& x) {
  const Ints order = s.rng.shuffled(counting(x.rank()));
  return s.add({x.element, picked(x.dims, order)}, "transpose", {x}, x.bound,
               "dimensions=" + braced(order));
}

void transpose(Scope& s, Value x) { s.offer(transposed(s, x)); }

void broadcast(Scope& s, Value x) {
  const int64_t at = s.rng.between(0, x.rank());
  Ints dims = x.dims;
  dims.insert(dims.begin() + at, s.rng.among({1, 2, 3, 8, 16, 19, 64}));
  s.offer(s.broadcast(x, dims, other_dims(x.rank() + 1, Ints{at})));
}

void slice(Scope& s, Value x) {
  if (x.rank() == 0) return;
  Ints dims = box_in(s.rng, x.dims);
  std::string ranges;
  for (int d = 0; d < x.rank(); ++d) {
    const int64_t start = s.rng.between(0, x.dims[d] - dims[d]);
    const int64_t stride = s.rng.among({1, 1, 1, 1, 2, 3});
    ranges += fmt::format("{}[{}:{}:{}]", d > 0 ? ", " : "", start, start + dims[d], stride);
    dims[d] = (dims[d] + stride - 1) / stride;
  }
  s.offer(s.add({x.element, dims}, "slice", {x}, x.bound, "slice={" + ranges + "}"));
}

void reverse(Scope& s, Value x) {
  s.offer(s.add(x, "reverse", {x}, x.bound, "dimensions=" + braced(s.rng.subset(x.rank()))));
}

/// Moves elements but keeps the shape, so the planner could wrongly let the result overwrite `x`.
void rearrange(Scope& s, Value x) {
  Value moved = s.rng.one_in(2) ? s.reshape(x, s.rng.shuffled(x.dims)) : x;
  if (s.rng.one_in(2)) {
    moved =
        s.add(moved, "reverse", {moved}, x.bound, "dimensions=" + braced(s.rng.subset(x.rank())));
  } else {
    moved = transposed(s, moved);
  }
  s.offer(moved.dims == x.dims ? moved : s.reshape(moved, x.dims));
}

void roll(Scope& s, Value x) {
  if (x.elements() < 2) return;
  const int64_t dim = s.rng.below(x.rank()), first = s.rng.below(x.dims[dim]);
  const auto part = [&](int64_t start, int64_t limit) {
    ArrayType type = x;
    type.dims[dim] = limit - start;
    std::string ranges;
    for (int d = 0; d < x.rank(); ++d) {
      ranges += fmt::format("{}[{}:{}]", d > 0 ? "," : "", d == dim ? start : 0,
                            d == dim ? limit : x.dims[d]);
    }
    return s.add(type, "slice", {x}, x.bound, "slice={" + ranges + "}");
  };
  s.offer(s.add(x, "concatenate", {part(first, x.dims[dim]), part(0, first)}, x.bound,
                "dimensions=" + braced(Ints{dim})));
}

void concatenate(Scope& s, Value x) {
  if (x.rank() == 0) return;
  const int64_t dim = s.rng.below(x.rank());
  Values pieces = {x};
  Value whole = x;
  for (int64_t more = s.rng.between(1, 3); more > 0; --more) {
    ArrayType type = x;
    if (s.rng.one_in(2)) type.dims[dim] = s.rng.between(0, 5);
    const Value piece = s.like(type);
    pieces.insert(pieces.begin() + s.rng.between(0, std::ssize(pieces)), piece);
    whole.dims[dim] += type.dims[dim];
    whole.bound = std::max(whole.bound, piece.bound);
  }
  s.offer(s.add(whole, "concatenate", pieces, whole.bound, "dimensions=" + braced(Ints{dim})));
}

void pad(Scope& s, Value x) {
  if (x.rank() == 0) return;
  Ints dims;
  std::string padding;
  for (const int64_t size : x.dims) {
    const bool pads = s.rng.one_in(2);
    const int64_t low = pads ? s.rng.between(-2, 3) : 0, high = pads ? s.rng.between(-2, 3) : 0;
    const int64_t interior = pads ? s.rng.among({0, 0, 0, 1, 2}) : 0;
    padding += fmt::format("{}{}_{}_{}", dims.empty() ? "" : "x", low, high, interior);
    dims.push_back(low + high + size + std::max<int64_t>(size - 1, 0) * interior);
    if (dims.back() < 0) return;
  }
  const Value filler = s.like({x.element, {}});
  s.offer(s.add({x.element, dims}, "pad", {x, filler}, std::max(x.bound, filler.bound),
                "padding=" + padding));
}

/// Adds slices that are padded with zeros and summed, as in the gradient of many slices of one
/// array.
void sum_of_pads(Scope& s, Value x) {
  if (x.rank() == 0 || x.element == pred || x.elements() > 2000) return;
  const int64_t count = s.rng.between(2, s.rng.one_in(8) ? 40 : 6);
  const auto terms = static_cast<double>(count + 1);
  x = s.summable(x, terms);
  const Value zero = s.splat({x.element, {}}, s.rng.one_in(8) ? 1 : 0);
  // Either the slices lie anywhere, or they are consecutive layers along one dimension.
  const int64_t layered = s.rng.one_in(2) ? s.rng.below(x.rank()) : -1;
  Values sums;
  if (s.rng.one_in(3)) sums.push_back(x);
  for (int64_t i = 0; i < count; ++i) {
    Ints dims = layered < 0 ? box_in(s.rng, x.dims) : x.dims;
    std::string padding;
    for (int d = 0; d < x.rank(); ++d) {
      int64_t low = s.rng.between(0, x.dims[d] - dims[d]);
      if (d == layered) {
        low = x.dims[d] * i / count;
        dims[d] = x.dims[d] * (i + 1) / count - low;
      }
      padding += fmt::format("{}{}_{}", d > 0 ? "x" : "", low, x.dims[d] - dims[d] - low);
    }
    const Value box = s.fit(s.like({x.element, dims}), exact_limit(x.element) / terms);
    sums.push_back(s.add(x, "pad", {box, zero}, std::max(box.bound, 1.0), "padding=" + padding));
    while (sums.size() > 1 && (i + 1 == count || !s.rng.one_in(4))) {
      const Value last = sums.back();
      sums.pop_back();
      sums.back() = s.binary("add", sums.back(), last, sums.back().bound + last.bound);
    }
  }
  s.offer(sums[0]);
}

Value dynamically_sliced(Scope& s, const Value& x) {
  const Ints dims = box_in(s.rng, x.dims);
  Values operands = {x};
  add_starts(s, x.dims, operands);
  return s.add({x.element, dims}, "dynamic-slice", operands, x.bound,
               "dynamic_slice_sizes=" + braced(dims));
}

void dynamic_slice(Scope& s, Value x) {
  if (x.rank() > 0) s.offer(dynamically_sliced(s, x));
}

void dynamic_update_slice(Scope& s, Value x) {
  if (x.rank() == 0) return;
  // An update made from the array itself is the hard case for working in place.
  const Value update =
      s.rng.one_in(3) ? dynamically_sliced(s, x) : s.like({x.element, box_in(s.rng, x.dims)});
  Values operands = {x, update};
  add_starts(s, x.dims, operands);
  s.offer(s.add(x, "dynamic-update-slice", operands, std::max(x.bound, update.bound)));
}

/// Describes windows of an array at a batch of indices, as gather reads them and scatter writes
/// them.
struct Windows {
  Ints sizes, collapsed, index_map;
  Ints operand_batching, index_batching;
  Ints index_dims;
  int64_t index_vector_dim = 0;
  Ints dims, window_dims;  ///< Of all the windows as one array.
};

Windows windows_in(Random& rng, const Ints& operand) {
  const int rank = static_cast<int>(operand.size());
  Windows w{box_in(rng, operand)};
  Ints order = rng.shuffled(counting(rank));
  Ints batch(rng.between(0, 2));
  for (int64_t& size : batch) size = rng.one_in(30) ? 0 : rng.among({1, 2, 3, 8, 17});
  // The runtime has separate code for scatters of very many windows.
  if (rng.one_in(8)) {
    batch = {rng.among({300, 1031, 4500})};
    for (int64_t& size : w.sizes) size = std::min<int64_t>(size, rng.among({1, 1, 2}));
  }
  if (rank > 1 && rng.one_in(4)) {
    w.operand_batching = {order.back()};
    w.index_batching = {rng.between(0, std::ssize(batch))};
    batch.insert(batch.begin() + w.index_batching[0], operand[order.back()]);
    w.sizes[order.back()] = 1;
    order.pop_back();
  }
  order.resize(rng.one_in(2) ? 1 : rng.between(1, std::ssize(order)));
  w.index_map = order;
  for (int d = 0; d < rank; ++d) {
    if (contains(w.index_map, d) && !rng.one_in(3)) w.sizes[d] = 1;
    if (w.sizes[d] == 1 && !contains(w.operand_batching, d) && !rng.one_in(4)) {
      w.collapsed.push_back(d);
    }
  }

  w.index_dims = batch;
  w.index_vector_dim = rng.one_in(4) ? rng.between(0, std::ssize(batch)) : std::ssize(batch);
  if (order.size() > 1 || w.index_vector_dim < std::ssize(batch) || rng.one_in(2)) {
    w.index_dims.insert(w.index_dims.begin() + w.index_vector_dim, std::ssize(order));
    for (int64_t& dim : w.index_batching) dim += dim >= w.index_vector_dim ? 1 : 0;
  }

  const Ints window = picked(w.sizes, other_dims(rank, joined({w.collapsed, w.operand_batching})));
  Ints places = counting(std::ssize(batch) + std::ssize(window));
  if (rng.one_in(3)) places = rng.shuffled(places);
  w.window_dims.assign(places.begin() + std::ssize(batch), places.end());
  std::ranges::sort(w.window_dims);
  w.dims = batch;
  for (size_t i = 0; i < window.size(); ++i) {
    w.dims.insert(w.dims.begin() + w.window_dims[i], window[i]);
  }
  return w;
}

void gather(Scope& s, Value x) {
  if (x.rank() == 0 || x.elements() == 0) return;
  const Windows w = windows_in(s.rng, x.dims);
  if (product(w.dims) > s.rng.most_elements()) return;
  const Value indices = s.indices({index_type(s.rng), w.index_dims}, x.dims[w.index_map[0]]);
  s.offer(s.add({x.element, w.dims}, "gather", {x, indices}, x.bound,
                fmt::format("offset_dims={}, collapsed_slice_dims={}, start_index_map={}, "
                            "operand_batching_dims={}, start_indices_batching_dims={}, "
                            "index_vector_dim={}, slice_sizes={}",
                            braced(w.window_dims), braced(w.collapsed), braced(w.index_map),
                            braced(w.operand_batching), braced(w.index_batching),
                            w.index_vector_dim, braced(w.sizes))));
}

std::string scatter_attributes(const Windows& w, const std::string& combiner) {
  return fmt::format(
      "update_window_dims={}, inserted_window_dims={}, scatter_dims_to_operand_dims={}, "
      "input_batching_dims={}, scatter_indices_batching_dims={}, index_vector_dim={}, to_apply={}",
      braced(w.window_dims), braced(w.collapsed), braced(w.index_map), braced(w.operand_batching),
      braced(w.index_batching), w.index_vector_dim, combiner);
}

void scatter(Scope& s, Value x) {
  if (x.rank() == 0 || x.elements() == 0) return;
  const Windows w = windows_in(s.rng, x.dims);
  if (product(w.dims) > s.rng.most_elements()) return;
  const int64_t count = product(w.index_dims) / std::ssize(w.index_map);
  // Windows may overlap, so only a scatter of a single window may simply overwrite the operand.
  std::string op = is_complex(x.element) ? "add" : s.rng.among({"add", "add", "maximum"});
  if (x.element == pred) op = "or";
  if (count == 1 && !s.rng.one_in(4)) op = "";
  const double terms = op == "add" ? static_cast<double>(count + 1) : 1;
  x = s.summable(x, terms);
  const Value updates = s.fit(s.like({x.element, w.dims}), exact_limit(x.element) / terms);
  const Value indices = s.indices({index_type(s.rng), w.index_dims}, x.dims[w.index_map[0]]);
  const Callee combine = combiner(s.rng, x.element, op);
  s.offer(s.add(x, "scatter", {x, indices, updates}, std::max(x.bound, updates.bound) * terms,
                scatter_attributes(w, combine.name), combine.text));
}

/// Adds a scatter of two arrays, which sums into one and keeps the larger element in the other.
void scatter_two(Scope& s, Value x) {
  if (x.rank() == 0 || x.elements() == 0 || is_complex(x.element)) return;
  const Windows w = windows_in(s.rng, x.dims);
  if (product(w.dims) > s.rng.most_elements()) return;
  const Value counts = s.like({s32, x.dims}), updates = s.like({x.element, w.dims});
  const Value indices = s.indices({index_type(s.rng), w.index_dims}, x.dims[w.index_map[0]]);
  const Callee combine = pair_combiner(
      s.rng, s32, x.element,
      fmt::format("  c = s32[] add(a, b)\n  k = {}[] maximum(i, j)\n", info(x.element).name));
  const Values results = {{counts, 0, kAny}, {x, 0, std::max(x.bound, updates.bound)}};
  for (const Value& result :
       s.add_tuple(results, "scatter", ids({counts, x, indices, s.like({s32, w.dims}), updates}),
                   scatter_attributes(w, combine.name), combine.text)) {
    s.offer(result);
  }
}

constexpr Generator kIndexingGenerators[] = {
    {reshape, 14, views | rows},
    {transpose, 10, views | rows | spmd},
    {broadcast, 6, views | rows},
    {slice, 8, views | rows},
    {reverse, 4, views},
    {rearrange, 6, views | rows | state},
    {concatenate, 5, rows},
    {roll, 2, rows},
    {pad, 5},
    {dynamic_slice, 4, views | spmd},
    {dynamic_update_slice, 7, rows | state},
    {gather, 5, views},
    {scatter, 4, state},
    {sum_of_pads, 3, rows},
    {scatter_two, 1},
};

}  // namespace

std::span<const Generator> indexing_generators() { return kIndexingGenerators; }

}  // namespace hlod::fuzz
