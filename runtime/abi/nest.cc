#include "runtime/abi/nest.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace hlod {
namespace {

uint64_t float_bits(ElementType type, double value) {
  return type == ElementType::f64 ? std::bit_cast<uint64_t>(value)
                                  : std::bit_cast<uint32_t>(static_cast<float>(value));
}

}  // namespace

AxisSet variation(const Address& address, std::span<const AxisSet> of_nodes) {
  AxisSet axes = 0;
  for (int axis = 0; axis < std::ssize(address.strides); ++axis) {
    if (address.strides[axis] != 0) axes |= axis_bit(axis);
  }
  for (const Address::Term& term : address.terms) axes |= of_nodes[term.node];
  return axes;
}

std::vector<AxisSet> variation(const Nest& nest) {
  std::vector<AxisSet> of_nodes;
  of_nodes.reserve(nest.nodes.size());
  for (const Node& node : nest.nodes) {
    AxisSet axes = node.op == ScalarOp::accumulator ? kCarried : 0;
    if (node.has_address()) axes = variation(nest.addresses[node.value], of_nodes);
    for (const NodeId input : node.used()) axes |= of_nodes[input];
    of_nodes.push_back(axes);
  }
  return of_nodes;
}

std::vector<NodeId> needed_by(const Nest& nest, std::span<const Store> stores,
                              std::vector<NodeId> roots) {
  std::vector<char> needed(nest.nodes.size());
  const auto need = [&](NodeId id) { needed[id] = true; };
  for (const NodeId root : roots) need(root);
  for (const Store& store : stores) {
    need(store.node);
    for (const Address::Term& term : nest.addresses[store.address].terms) need(term.node);
  }
  for (size_t id = needed.size(); id-- > 0;) {
    if (needed[id]) nest.for_each_input(nest.nodes[id], need);
  }
  roots.clear();
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    if (needed[id]) roots.push_back(id);
  }
  return roots;
}

std::optional<uint64_t> identity_of(ScalarOp op, ElementType type) {
  if (is_complex(type) || info(type).arithmetic != type) return std::nullopt;
  if (is_float(type)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    switch (op) {
      case ScalarOp::add: return float_bits(type, -0.0);
      case ScalarOp::multiply: return float_bits(type, 1);
      case ScalarOp::maximum: return float_bits(type, -kInfinity);
      case ScalarOp::minimum: return float_bits(type, kInfinity);
      default: return std::nullopt;
    }
  }
  const uint64_t ones = type == ElementType::pred ? 1 : value_mask(type);
  const uint64_t largest = is_signed(type) ? ones >> 1 : ones;
  switch (op) {
    case ScalarOp::add:
    case ScalarOp::bit_or:
    case ScalarOp::bit_xor: return 0;
    case ScalarOp::multiply: return 1;
    case ScalarOp::bit_and: return ones;
    case ScalarOp::maximum: return ones ^ largest;
    case ScalarOp::minimum: return largest;
    default: return std::nullopt;
  }
}

bool is_harmless_start(ScalarOp op, const Node& initial) {
  const std::optional<uint64_t> identity = identity_of(op, initial.type);
  if (!identity || initial.op != ScalarOp::constant) return false;
  return initial.value == *identity || (op == ScalarOp::add && initial.value == 0);
}

std::vector<Fold> as_folds(const Nest& nest) {
  if (nest.accumulators.empty()) return {};
  const std::vector<AxisSet> varies = variation(nest);
  // A running total must take its values in order.
  const auto is_carried = [&](const Store& store) { return (varies[store.node] & kCarried) != 0; };
  if (std::ranges::any_of(nest.stores, is_carried)) return {};
  std::vector<Fold> folds;
  for (const Accumulator& accumulator : nest.accumulators) {
    const Node& next = nest.nodes[accumulator.next];
    if (!is_harmless_start(next.op, nest.nodes[accumulator.initial])) return {};
    const bool on_left = next.inputs[0] == accumulator.node;
    const NodeId value = next.inputs[on_left ? 1 : 0];
    if (next.inputs[on_left ? 0 : 1] != accumulator.node || (varies[value] & kCarried)) return {};
    folds.push_back({next.op, value});
  }
  return folds;
}

int64_t cycles_per_vector(const Nest& nest) {
  int64_t cycles = 4 * std::ssize(nest.stores);
  for (const Node& node : nest.nodes) {
    if (node.op == ScalarOp::constant) continue;
    const bool divides = node.op == ScalarOp::divide || node.op == ScalarOp::remainder ||
                         node.op == ScalarOp::sqrt || node.op == ScalarOp::rsqrt;
    cycles += is_transcendental(node.op) || divides ? 16 : node.op == ScalarOp::load ? 4 : 1;
  }
  return cycles;
}

}  // namespace hlod
