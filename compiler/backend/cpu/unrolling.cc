#include "compiler/backend/cpu/unrolling.h"

#include "compiler/plan/code_size.h"
#include "compiler/plan/fusion/nest_builder.h"
#include "runtime/kernels/odometer.h"

namespace hlod::cpu {

std::optional<Nest> with_reduction_unrolled(const Nest& nest) {
  constexpr int64_t kMostSteps = 64, kLargestCode = 600;
  const IntSpan reduced = IntSpan(nest.extents).subspan(nest.parallel_axes);
  // A store in the loop may replace an operand, and would then have to wait for every load.
  if (reduced.empty() || !nest.stores.empty() || product(reduced) > kMostSteps ||
      product(reduced) * plan::code_size(nest) > kLargestCode) {
    return std::nullopt;
  }
  plan::NestBuilder b;
  b.nest().extents.assign(nest.extents.begin(), nest.extents.begin() + nest.parallel_axes);
  b.nest().parallel_axes = nest.parallel_axes;

  Ints step(reduced.size());
  std::vector<NodeId> now(nest.nodes.size());
  const auto address = [&](size_t number) {
    Address at = nest.addresses[number];
    for (size_t i = 0; i < step.size(); ++i)
      at.offset += step[i] * at.strides[nest.parallel_axes + i];
    at.strides.resize(nest.parallel_axes);
    for (Address::Term& term : at.terms) term.node = now[term.node];
    return b.address(at);
  };
  const auto copy = [&](std::span<const NodeId> ids) {
    for (const NodeId id : ids) {
      Node node = nest.nodes[id];
      if (node.op == ScalarOp::accumulator) continue;
      for (int i = 0; i < arity(node.op); ++i) node.inputs[i] = now[node.inputs[i]];
      if (node.has_address()) node.value = address(node.value);
      now[id] = b.add(node);
    }
  };
  const auto accumulate = [&](NodeId Accumulator::* source) {
    std::vector<NodeId> values;
    for (const Accumulator& accumulator : nest.accumulators) values.push_back(accumulator.*source);
    copy(needed_by(nest, {}, values));
    for (NodeId& value : values) value = now[value];
    for (size_t i = 0; i < values.size(); ++i) now[nest.accumulators[i].node] = values[i];
  };

  accumulate(&Accumulator::initial);
  do {
    accumulate(&Accumulator::next);
  } while (advance(step.data(), reduced));
  copy(needed_by(nest, nest.totals));
  for (const auto [node, to] : nest.totals) b.nest().stores.push_back({now[node], address(to)});
  return b.finish();
}

}  // namespace hlod::cpu
