// Helps to write nests by hand, for the library kernels that a GPU lacks.
#pragma once

#include <functional>

#include "compiler/backend/cuda/stage.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/plan.h"

namespace hlod::cuda {

using plan::Block;
using plan::BufferId;
using plan::Step;
using plan::operator+;
using plan::operator*;

/// Adds a scratch buffer to the plan.
BufferId add_buffer(plan::Plan& plan, int64_t bytes);

/// Builds a nest, and the step that calls it. What it calls a number is an s64.
class CallBuilder : public plan::NestBuilder {
 public:
  explicit CallBuilder(IntSpan parallel, IntSpan reduced = {});

  /// The coordinate along a dimension. The reduced dimensions follow the parallel ones.
  Address along(int dim) const;
  /// The sum of coordinates times strides, from dimension `first` on.
  Address strided(IntSpan strides, int first = 0) const;
  Address fixed(int64_t number) const;
  Address term(NodeId number) const;

  NodeId number(int64_t value) { return bits(ElementType::s64, value); }
  NodeId number(const Address& value) { return index(ElementType::s64, value); }
  NodeId truth() { return bits(ElementType::pred, 1); }
  NodeId both(NodeId a, NodeId b) { return a == truth() ? b : apply(ScalarOp::bit_and, a, b); }
  NodeId either(NodeId a, NodeId b) { return apply(ScalarOp::bit_or, a, b); }
  NodeId opposite(NodeId a) { return apply_with(ScalarOp::bit_xor, a, 1); }
  NodeId select(NodeId test, NodeId yes, NodeId no);
  /// Tests whether 0 <= x < limit.
  NodeId is_below(NodeId x, int64_t limit);

  /// `buffer` is one of the plan's, or kTrip.
  NodeId read(ElementType type, BufferId buffer, Address at);
  void write(BufferId buffer, Address at, NodeId value);
  void write_total(BufferId buffer, Address at, NodeId value);
  /// Adds up `value` over the reduced dimensions.
  NodeId sum(NodeId value);
  void only_where(NodeId test) { write(kLimit, fixed(0), convert(test, ElementType::s64)); }

  /// Supplies the value of a load or an index node. The terms of `address` already refer to this
  /// builder's nodes.
  using Source = std::function<NodeId(const Node& node, const Address& address)>;
  /// Copies another nest's nodes into this one, and returns their numbers here.
  std::vector<NodeId> replay(const Nest& other, const Source& source);
  std::vector<NodeId> call(const Nest& function, std::span<const NodeId> arguments);

  Step finish(plan::Plan& plan);

 private:
  Store store(BufferId buffer, Address at, NodeId value);
  int number_of(BufferId buffer);

  std::vector<int> axes_;  ///< The axis of each dimension, or -1 if its extent is 1.
  std::vector<BufferId> buffers_;
};

}  // namespace hlod::cuda
