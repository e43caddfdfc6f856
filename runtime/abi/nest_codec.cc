#include "proto/executable.pb.h"
#include "runtime/abi/nest.h"
#include "runtime/abi/sizes.h"
#include "support/error.h"

namespace hlod {
namespace {

using StoreMessages = google::protobuf::RepeatedPtrField<proto::Nest::Store>;

void encode_stores(const std::vector<Store>& stores, StoreMessages& messages) {
  for (const Store& store : stores) {
    proto::Nest::Store& message = *messages.Add();
    message.set_node(store.node);
    message.set_address(store.address);
  }
}

void require(bool holds) {
  if (!holds) refuse("the executable is damaged: a loop nest is ill-formed");
}

int below(uint64_t number, size_t limit) {
  require(number < limit);
  return static_cast<int>(number);
}

std::vector<Store> decode_stores(const StoreMessages& messages, const Nest& nest) {
  std::vector<Store> stores;
  for (const proto::Nest::Store& store : messages) {
    stores.push_back(
        {below(store.node(), nest.nodes.size()), below(store.address(), nest.addresses.size())});
  }
  return stores;
}

}  // namespace

void encode(const Nest& nest, proto::Nest& message) {
  message.mutable_extents()->Add(nest.extents.begin(), nest.extents.end());
  message.set_parallel_axes(nest.parallel_axes);
  for (const Node& node : nest.nodes) {
    proto::Nest::Node& out = *message.add_nodes();
    out.set_op(static_cast<uint32_t>(node.op));
    out.set_type(static_cast<uint32_t>(node.type));
    for (const NodeId input : node.used()) out.add_inputs(input);
    out.set_value(node.value);
  }
  for (const Address& address : nest.addresses) {
    proto::Nest::Address& out = *message.add_addresses();
    out.set_buffer(address.buffer);
    out.set_offset(address.offset);
    out.mutable_strides()->Add(address.strides.begin(), address.strides.end());
    for (const Address::Term& term : address.terms) {
      out.add_term_nodes(term.node);
      out.add_term_strides(term.stride);
    }
  }
  for (const Accumulator& accumulator : nest.accumulators) {
    proto::Nest::Accumulator& out = *message.add_accumulators();
    out.set_node(accumulator.node);
    out.set_initial(accumulator.initial);
    out.set_next(accumulator.next);
  }
  encode_stores(nest.stores, *message.mutable_stores());
  encode_stores(nest.totals, *message.mutable_totals());
}

Nest decode(const proto::Nest& message) {
  Nest nest;
  nest.extents.assign(message.extents().begin(), message.extents().end());
  require(nest.axes() <= kMostAxes);
  for (const int64_t extent : nest.extents) require(extent > 0);
  nest.parallel_axes = below(message.parallel_axes(), nest.axes() + 1);

  const size_t nodes = message.nodes_size();
  for (const proto::Nest::Address& in : message.addresses()) {
    require(in.strides_size() == nest.axes() && in.term_nodes_size() == in.term_strides_size());
    for (const int64_t stride : in.strides()) require(stride != INT64_MIN);
    Address& address = nest.addresses.emplace_back(static_cast<int>(in.buffer()), in.offset(),
                                                   Ints(in.strides().begin(), in.strides().end()));
    for (int i = 0; i < in.term_nodes_size(); ++i) {
      address.terms.push_back({below(in.term_nodes(i), nodes), in.term_strides(i)});
    }
  }
  for (const proto::Nest::Node& in : message.nodes()) {
    const std::optional<ElementType> type = type_numbered(in.type());
    if (!type) refuse("the executable is damaged: {} is no element type", in.type());
    require(info(*type).kind != TypeKind::structure);
    Node node{static_cast<ScalarOp>(below(in.op(), kScalarOps)), *type, {}, in.value()};
    require(in.inputs_size() == arity(node.op));
    for (int i = 0; i < in.inputs_size(); ++i) node.inputs[i] = below(in.inputs(i), nodes);
    require(!node.has_address() || node.value < nest.addresses.size());
    nest.for_each_input(node, [&](NodeId input) { below(input, nest.nodes.size()); });
    nest.nodes.push_back(node);
  }
  for (const proto::Nest::Accumulator& in : message.accumulators()) {
    nest.accumulators.push_back(
        {below(in.node(), nodes), below(in.initial(), nodes), below(in.next(), nodes)});
  }
  nest.stores = decode_stores(message.stores(), nest);
  nest.totals = decode_stores(message.totals(), nest);
  require(!nest.stores.empty() || !nest.totals.empty());
  checked_product("a loop nest",
                  {checked_product("a loop nest", nest.extents), cycles_per_vector(nest)});
  return nest;
}

}  // namespace hlod
