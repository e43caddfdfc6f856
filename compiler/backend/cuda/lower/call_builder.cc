#include "compiler/backend/cuda/lower/call_builder.h"

#include <algorithm>

#include "compiler/plan/calls.h"

namespace hlod::cuda {

using enum ElementType;

BufferId add_buffer(plan::Plan& plan, int64_t bytes) {
  plan.buffers.push_back({bytes});
  return static_cast<BufferId>(plan.buffers.size() - 1);
}

CallBuilder::CallBuilder(IntSpan parallel, IntSpan reduced) {
  const auto add_axes = [&](IntSpan dims) {
    for (const int64_t extent : dims) {
      axes_.push_back(extent == 1 ? -1 : nest().axes());
      if (extent != 1) nest().extents.push_back(extent);
    }
  };
  add_axes(parallel);
  nest().parallel_axes = nest().axes();
  add_axes(reduced);
}

Address CallBuilder::fixed(int64_t number) const {
  return {0, number, Ints(axes_.size() - std::ranges::count(axes_, -1))};
}

Address CallBuilder::along(int dim) const {
  Address at = fixed(0);
  if (axes_[dim] >= 0) at.strides[axes_[dim]] = 1;
  return at;
}

Address CallBuilder::strided(IntSpan strides, int first) const {
  Address at = fixed(0);
  for (const int64_t stride : strides) at = at + along(first++) * stride;
  return at;
}

Address CallBuilder::term(NodeId number) const {
  Address at = fixed(0);
  at.terms.push_back({number, 1});
  return at;
}

NodeId CallBuilder::select(NodeId test, NodeId yes, NodeId no) {
  return test == truth() ? yes : apply(ScalarOp::select, test, yes, no);
}

NodeId CallBuilder::is_below(NodeId x, int64_t limit) {
  return apply_with(ScalarOp::less, bitcast(x, u64), limit);
}

NodeId CallBuilder::read(ElementType type, BufferId buffer, Address at) {
  at.buffer = number_of(buffer);
  return load(type, at);
}

void CallBuilder::write(BufferId buffer, Address at, NodeId value) {
  nest().stores.push_back(store(buffer, std::move(at), value));
}

void CallBuilder::write_total(BufferId buffer, Address at, NodeId value) {
  nest().totals.push_back(store(buffer, std::move(at), value));
}

NodeId CallBuilder::sum(NodeId value) {
  const NodeId total = accumulator(type(value), 0);
  nest().accumulators.push_back({total, bits(type(value), 0), apply(ScalarOp::add, total, value)});
  return total;
}

std::vector<NodeId> CallBuilder::replay(const Nest& other, const Source& source) {
  std::vector<NodeId> now;
  const auto again = [&](const Node& node) {
    if (node.has_address()) {
      Address address = other.addresses[node.value];
      for (Address::Term& term : address.terms) term.node = now[term.node];
      return source(node, address);
    }
    const auto input = [&](int i) { return i < arity(node.op) ? now[node.inputs[i]] : 0; };
    switch (node.op) {
      case ScalarOp::constant: return bits(node.type, node.value);
      case ScalarOp::accumulator: return accumulator(node.type, static_cast<int>(node.value));
      case ScalarOp::convert: return convert(input(0), node.type);
      case ScalarOp::bitcast: return copy(input(0), node.type);
      default: return apply(node.op, input(0), input(1), input(2));
    }
  };
  for (const Node& node : other.nodes) now.push_back(again(node));
  return now;
}

std::vector<NodeId> CallBuilder::call(const Nest& function, std::span<const NodeId> arguments) {
  const std::vector<NodeId> now =
      replay(function, [&](const Node&, const Address& from) { return arguments[from.buffer]; });
  std::vector<NodeId> results;
  for (const Store& result : function.stores) results.push_back(now[result.node]);
  return results;
}

Step CallBuilder::finish(plan::Plan& plan) {
  Nest nest = NestBuilder::finish();
  // A buffer that only dead nodes read is dropped.
  std::vector<BufferId> buffers;
  std::map<int, int> numbers;
  for (Address& address : nest.addresses) {
    if (address.buffer < 0) continue;
    const auto [entry, is_new] = numbers.emplace(address.buffer, buffers.size());
    if (is_new) buffers.push_back(buffers_[address.buffer]);
    address.buffer = entry->second;
  }
  return plan::CallMaker(plan).nest(std::move(nest), buffers, 1);
}

Store CallBuilder::store(BufferId buffer, Address at, NodeId value) {
  at.buffer = number_of(buffer);
  return {value, address(at)};
}

int CallBuilder::number_of(BufferId buffer) {
  if (buffer < 0) return buffer;
  const auto number = std::ranges::find(buffers_, buffer) - buffers_.begin();
  if (number == std::ssize(buffers_)) buffers_.push_back(buffer);
  return static_cast<int>(number);
}

}  // namespace hlod::cuda
