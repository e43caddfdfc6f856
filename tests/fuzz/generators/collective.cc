// Generators for collectives.
#include "tests/fuzz/scope.h"

namespace hlod::fuzz {
namespace {

/// A division of all the replicas into groups of one size.
struct Grouping {
  int64_t size;
  std::string attribute;
};

Grouping grouping(Random& rng) {
  const int64_t replicas = rng.replicas();
  if (rng.one_in(3)) return {replicas, "replica_groups={}"};
  const int64_t size = rng.one_in(2) ? replicas : std::gcd(replicas, rng.among({1, 2, 2, 3}));
  const int64_t count = replicas / size;
  if (rng.one_in(4)) {
    return {size, fmt::format("replica_groups=[{0},{1}]<=[{1},{0}]T(1,0)", count, size)};
  }
  const Ints members = rng.shuffled(counting(replicas));
  std::string lists;
  for (int64_t g = 0; g < count; ++g) {
    lists += (g > 0 ? "," : "") + braced(IntSpan(members).subspan(g * size, size));
  }
  return {size, "replica_groups={" + lists + "}"};
}

/// Returns `x`, and sometimes more arrays of its element type and rank.
Values bundle(Scope& s, const Value& x) {
  Values values = {x};
  while (s.rng.one_in(4)) values.push_back(s.like(x));
  return values;
}

/// Adds a collective whose results are like its operands, but have the dimensions `dims`.
void offer_collective(Scope& s, const std::string& op, const Values& operands, const Ints& dims,
                      const std::string& attributes, const Callee& reducer = {}, double terms = 1) {
  Value result{{operands[0].element, dims}, 0, 0};
  for (const Value& x : operands) result.bound = std::max(result.bound, x.bound * terms);
  const std::string all = attributes + (reducer.name.empty() ? "" : ", to_apply=" + reducer.name);
  const bool splits_operands = op == "all-to-all" && attributes.find("dimensions") == all.npos;
  if (operands.size() == 1 && !splits_operands) {
    return s.offer(s.add(result, op, operands, result.bound, all, reducer.text));
  }
  for (const Value& value :
       s.add_tuple(Values(operands.size(), result), op, ids(operands), all, reducer.text)) {
    s.offer(value);
  }
}

/// Makes the size of dimension `dim` a multiple of `factor`, by repeating the array if need be.
Value divisible(Scope& s, const Value& x, int64_t dim, int64_t factor) {
  if (x.dims[dim] % factor == 0) return x;
  Values pieces = {x};
  Value whole = x;
  while (whole.dims[dim] % factor != 0) {
    pieces.push_back(s.like(x));
    whole.dims[dim] += x.dims[dim];
    whole.bound = std::max(whole.bound, pieces.back().bound);
  }
  return s.add(whole, "concatenate", pieces, whole.bound, "dimensions=" + braced(Ints{dim}));
}

void reduce_across(Scope& s, Value x) {
  if (!s.in_lockstep) return;
  const auto [size, groups] = grouping(s.rng);
  const auto terms = static_cast<double>(size);
  const bool scatters = x.rank() > 0 && s.rng.one_in(2);
  const int64_t dim = scatters ? s.rng.below(x.rank()) : 0;
  if (scatters) x = divisible(s, x, dim, size);
  Values operands = bundle(s, x);
  for (Value& operand : operands) operand = s.summable(operand, terms);
  const ElementType type = operands[0].element;
  const Callee reducer = combiner(s.rng, type,
                                  type == pred       ? s.rng.among({"or", "and"})
                                  : is_complex(type) ? "add"
                                                     : s.rng.among({"add", "add", "maximum"}));
  if (!scatters) return offer_collective(s, "all-reduce", operands, x.dims, groups, reducer, terms);
  x.dims[dim] /= size;
  offer_collective(s, "reduce-scatter", operands, x.dims,
                   fmt::format("{}, dimensions={{{}}}", groups, dim), reducer, terms);
}

void all_gather(Scope& s, Value x) {
  if (!s.in_lockstep || x.rank() == 0) return;
  const auto [size, groups] = grouping(s.rng);
  const int64_t dim = s.rng.below(x.rank());
  Ints dims = x.dims;
  dims[dim] *= size;
  offer_collective(s, "all-gather", bundle(s, x), dims,
                   fmt::format("{}, dimensions={{{}}}", groups, dim));
}

void all_to_all(Scope& s, Value x) {
  if (!s.in_lockstep) return;
  const auto [size, groups] = grouping(s.rng);
  if (x.rank() == 0 || s.rng.one_in(2)) {
    Values operands = {x};
    while (std::ssize(operands) < size) operands.push_back(s.like(x));
    return offer_collective(s, "all-to-all", operands, x.dims, groups);
  }
  const int64_t dim = s.rng.below(x.rank());
  x = divisible(s, x, dim, size);
  offer_collective(s, "all-to-all", {x}, x.dims, fmt::format("{}, dimensions={{{}}}", groups, dim));
}

/// Adds a collective-permute, in which some replicas may receive nothing.
void permute(Scope& s, Value x) {
  if (!s.in_lockstep) return;
  std::string pairs;
  for (int64_t source = 0; const int64_t target : s.rng.shuffled(counting(s.rng.replicas()))) {
    if (!s.rng.one_in(4)) pairs += (pairs.empty() ? "" : ",") + braced(Ints{source, target});
    ++source;
  }
  offer_collective(s, "collective-permute", {x}, x.dims, "source_target_pairs={" + pairs + "}");
}

void broadcast_across(Scope& s, Value x) {
  if (!s.in_lockstep) return;
  offer_collective(s, "collective-broadcast", {x}, x.dims, grouping(s.rng).attribute);
}

void replica_id(Scope& s, Value) { s.offer(s.add({u32, {}}, "replica-id", {}, kSmall)); }

constexpr Generator kCollectiveGenerators[] = {
    {reduce_across, 20, spmd}, {all_gather, 10, spmd},      {all_to_all, 10, spmd},
    {permute, 8, spmd},        {broadcast_across, 4, spmd}, {replica_id, 3, spmd},
};

}  // namespace

std::span<const Generator> collective_generators() { return kCollectiveGenerators; }

}  // namespace hlod::fuzz
