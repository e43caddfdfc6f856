#include "compiler/plan/fusion/nest_builder.h"

#include <algorithm>
#include <cstring>

namespace hlod::plan {
namespace {

/// Keeps what the stores and accumulators need, and numbers it afresh.
Nest without_dead_nodes(Nest old) {
  std::vector<Store> all_stores = old.stores;
  all_stores.insert(all_stores.end(), old.totals.begin(), old.totals.end());
  std::vector<NodeId> roots;
  for (const auto [node, initial, next] : old.accumulators) {
    roots.insert(roots.end(), {node, initial, next});
  }
  Nest live{old.extents, old.parallel_axes};
  live.nodes.reserve(old.nodes.size());
  live.addresses.reserve(old.addresses.size());
  std::vector<NodeId> node_now(old.nodes.size());
  std::vector<int> address_now(old.addresses.size(), -1);
  const auto keep_address = [&](size_t number) {
    if (address_now[number] < 0) {
      address_now[number] = static_cast<int>(live.addresses.size());
      for (auto& term : live.addresses.emplace_back(std::move(old.addresses[number])).terms) {
        term.node = node_now[term.node];
      }
    }
    return address_now[number];
  };
  for (const NodeId id : needed_by(old, all_stores, std::move(roots))) {
    Node node = old.nodes[id];
    for (int i = 0; i < arity(node.op); ++i) node.inputs[i] = node_now[node.inputs[i]];
    if (node.has_address()) node.value = keep_address(node.value);
    node_now[id] = static_cast<NodeId>(live.nodes.size());
    live.nodes.push_back(node);
  }
  for (const auto [node, address] : old.stores) {
    live.stores.push_back({node_now[node], keep_address(address)});
  }
  for (const auto [node, address] : old.totals) {
    live.totals.push_back({node_now[node], keep_address(address)});
  }
  for (const auto [node, initial, next] : old.accumulators) {
    live.accumulators.push_back({node_now[node], node_now[initial], node_now[next]});
  }
  return live;
}

void merge_axes(Nest& nest) {
  for (int inner = nest.axes() - 1; inner > 0; --inner) {
    const auto runs_on = [&](const Address& address) {
      return address.strides[inner - 1] == address.strides[inner] * nest.extents[inner];
    };
    if (inner == nest.parallel_axes || !std::ranges::all_of(nest.addresses, runs_on)) continue;
    nest.extents[inner] *= nest.extents[inner - 1];
    nest.extents.erase(nest.extents.begin() + inner - 1);
    for (Address& address : nest.addresses) {
      address.strides.erase(address.strides.begin() + inner - 1);
    }
    if (inner < nest.parallel_axes) --nest.parallel_axes;
  }
}

uint64_t hash_of(auto... words) {
  uint64_t hash = 0;
  ((hash = (hash ^ static_cast<uint64_t>(words)) * 0x9e3779b97f4a7c15 + (hash >> 29)), ...);
  return hash;
}

template <class Item>
int32_t intern(const Item& item, uint64_t hash, std::vector<Item>& items, HashIndex& index) {
  const auto next = static_cast<int32_t>(items.size());
  const int32_t found =
      index.find_or_add(hash, next, [&](int32_t at) { return items[at] == item; });
  if (found == next) items.push_back(item);
  return found;
}

}  // namespace

NodeId NestBuilder::add(const Node& node) {
  const auto [a, b, c] = node.inputs;
  return intern(node, hash_of(node.op, node.type, a, b, c, node.value), nest_.nodes, nodes_);
}

int NestBuilder::address(const Address& address) {
  uint64_t hash = hash_of(address.buffer, address.offset);
  for (const int64_t stride : address.strides) hash = hash_of(hash, stride);
  for (const auto [node, stride] : address.terms) hash = hash_of(hash, node, stride);
  return intern(address, hash, nest_.addresses, addresses_);
}

NodeId NestBuilder::bits(ElementType type, uint64_t bits) {
  if (type == ElementType::c128) return convert(this->bits(ElementType::f64, bits), type);
  return add({ScalarOp::constant, type, {}, bits & value_mask(type)});
}

NodeId NestBuilder::literal(ElementType type, std::string_view bytes) {
  if (type == ElementType::c128) {
    const NodeId real = literal(ElementType::f64, bytes.substr(0, 8));
    return apply(ScalarOp::complex, real, literal(ElementType::f64, bytes.substr(8)));
  }
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), byte_size(type));
  return bits(type, value);
}

NodeId NestBuilder::load(ElementType type, const Address& from) {
  return add({ScalarOp::load, type, {}, static_cast<uint64_t>(address(from))});
}

NodeId NestBuilder::index(ElementType type, Address number) {
  number.buffer = kNoBuffer;
  return add({ScalarOp::index, type, {}, static_cast<uint64_t>(address(number))});
}

NodeId NestBuilder::accumulator(ElementType type, int number) {
  return add({ScalarOp::accumulator, type, {}, static_cast<uint64_t>(number)});
}

NodeId NestBuilder::apply(ScalarOp op, NodeId a, NodeId b, NodeId c) {
  ElementType result = type(op == ScalarOp::select ? b : a);
  if (is_comparison(op) || op == ScalarOp::is_finite) {
    result = ElementType::pred;
  } else if (op == ScalarOp::real || op == ScalarOp::imag || op == ScalarOp::abs) {
    result = component_type(result);
  } else if (op == ScalarOp::complex) {
    result = result == ElementType::f32 ? ElementType::c64 : ElementType::c128;
  }
  return add({op, result, {a, b, c}});
}

Nest NestBuilder::finish() {
  Nest nest = without_dead_nodes(std::move(nest_));
  merge_axes(nest);
  return nest;
}

std::string fingerprint(const Nest& nest) {
  Ints words = nest.extents;
  words.reserve(32 + 6 * nest.nodes.size() + (4 + words.size()) * nest.addresses.size());
  const auto put = [&](auto... values) { (words.push_back(static_cast<int64_t>(values)), ...); };
  put(-1, nest.parallel_axes, nest.nodes.size(), nest.addresses.size(), nest.stores.size(),
      nest.totals.size());
  for (const Node& node : nest.nodes) {
    put(node.op, node.type, node.value);
    for (const NodeId input : node.used()) put(input);
  }
  for (const Address& address : nest.addresses) {
    put(address.buffer, address.offset, address.terms.size());
    for (const int64_t stride : address.strides) put(stride);
    for (const auto [node, stride] : address.terms) put(node, stride);
  }
  for (const auto [node, address] : nest.stores) put(node, address);
  for (const auto [node, address] : nest.totals) put(node, address);
  for (const auto [node, initial, next] : nest.accumulators) put(node, initial, next);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

}  // namespace hlod::plan
