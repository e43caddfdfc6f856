// Loop nests, which are the form that the compiler gives to most ops, and that the runtime
// interprets.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/abi/array_type.h"
#include "runtime/abi/scalar_op.h"

namespace hlod {

namespace proto {
class Nest;
}

using NodeId = int32_t;

/// One scalar value at each point of a nest. Inputs come before their users.
///
/// Types that are only stored (see TypeInfo::arithmetic) may be loaded, selected, bitcast, and
/// converted to and from their arithmetic type. Pred takes the bitwise ops and comparisons.
struct Node {
  ScalarOp op = ScalarOp::constant;
  ElementType type = ElementType::f32;
  std::array<NodeId, 3> inputs{};
  /// A constant's bits, the address of a load or an index, or the number of an accumulator.
  uint64_t value = 0;

  std::span<const NodeId> used() const { return {inputs.data(), static_cast<size_t>(arity(op))}; }
  bool has_address() const { return op == ScalarOp::load || op == ScalarOp::index; }
  auto operator<=>(const Node&) const = default;
};

/// The position of an element in a buffer, counted in elements: the offset, plus each stride times
/// the coordinate along its axis, plus each term's stride times its node's value.
struct Address {
  struct Term {
    NodeId node;  ///< An s64.
    int64_t stride;
    auto operator<=>(const Term&) const = default;
  };

  int buffer = 0;  ///< An `index` node ignores it, since its value is the position itself.
  int64_t offset = 0;
  Ints strides;  ///< One per axis.
  std::vector<Term> terms;

  auto operator<=>(const Address&) const = default;
};

struct Store {
  NodeId node;
  int address;
};

/// `node` starts as `initial`, and becomes `next` after each point of the reduced axes.
struct Accumulator {
  NodeId node, initial, next;
};

/// A loop nest is the one form of every op that maps, moves or reduces elements, alone or fused.
/// The kernel library interprets a nest, or a back end turns it into machine code. A point is one
/// iteration, with a coordinate along each axis.
///
///     for each point of the parallel axes:
///       start the accumulators
///       for each point of the reduced axes:
///         do the stores, and advance the accumulators
///       store the totals
///
/// At each point all loads come before all stores, so a result may replace an operand.
struct Nest {
  Ints extents;  ///< The parallel axes, then the reduced ones. None is zero.
  int parallel_axes = 0;
  std::vector<Node> nodes;
  std::vector<Address> addresses;
  std::vector<Store> stores;
  std::vector<Accumulator> accumulators;
  std::vector<Store> totals;

  int axes() const { return static_cast<int>(extents.size()); }
  int64_t points() const { return product(extents); }
  int64_t parallel_points() const { return product(IntSpan(extents).first(parallel_axes)); }

  /// Calls `visit` with each node that `node` reads, through its address too.
  template <class Visit>
  void for_each_input(const Node& node, const Visit& visit) const {
    for (const NodeId input : node.used()) visit(input);
    if (!node.has_address()) return;
    for (const Address::Term& term : addresses[node.value].terms) visit(term.node);
  }
};

/// Bit i stands for axis i.
using AxisSet = uint64_t;
inline constexpr int kMostAxes = 60;
/// This bit marks a value that depends on an accumulator.
inline constexpr AxisSet kCarried = AxisSet{1} << 63;
constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }

/// For each node, the axes along which its value changes.
std::vector<AxisSet> variation(const Nest& nest);
AxisSet variation(const Address& address, std::span<const AxisSet> of_nodes);

/// The nodes that `roots` and `stores` need, in order.
std::vector<NodeId> needed_by(const Nest& nest, std::span<const Store> stores,
                              std::vector<NodeId> roots = {});

/// A fold is an accumulator that combines `value` into itself with `op`. It may take its values in
/// any order and grouping, and it may be split into pieces that each begin at its initial value.
struct Fold {
  ScalarOp op;
  NodeId value;
};

/// The bits of the identity element of `op`, if `op` can fold values of this type.
std::optional<uint64_t> identity_of(ScalarOp op, ElementType type);
/// Whether combining `initial` into a total more than once changes nothing.
bool is_harmless_start(ScalarOp op, const Node& initial);

/// Returns one fold for each accumulator, or none at all if some accumulator is not a fold.
std::vector<Fold> as_folds(const Nest& nest);

/// Estimates the cycles that it takes to compute every node for one vector of points.
int64_t cycles_per_vector(const Nest& nest);

void encode(const Nest& nest, proto::Nest& message);
Nest decode(const proto::Nest& message);

}  // namespace hlod
