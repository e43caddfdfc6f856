#pragma once

// Lets a library kernel run a computation that the module supplies.

#include <vector>

#include "runtime/kernels/interpreter/registers.h"
#include "support/error.h"

namespace hlod {

/// A computation on scalars that a kernel applies, such as a sort's comparator or a scatter's
/// combiner.
class Function {
 public:
  /// `body` is a nest with no axes. A load from buffer i reads argument i, and the stores are the
  /// results.
  Function(Nest body, Isa isa) : body_(std::move(body)), program_(body_, isa) {
    if (body_.axes() != 0 || results() == 0) {
      refuse("the executable is damaged: a scalar function has axes, or no result");
    }
  }

  const Nest& body() const { return body_; }
  const LaneProgram& program() const { return program_; }
  int results() const { return static_cast<int>(body_.stores.size()); }
  NodeId result(int number) const { return body_.stores[number].node; }
  const Moves& result_moves(int number) const { return *program_[result(number)].moves; }

  /// Computes every node on `count` lanes. Results are then in `registers`, or in an argument.
  void apply(Registers& registers, void* const* arguments, int64_t count) const {
    for (NodeId id = 0; id < program_.size(); ++id) {
      const Node& node = program_[id].node;
      if (node.op == ScalarOp::load) {
        registers.bind(id, arguments[body_.addresses[node.value].buffer]);
      } else {
        registers.compute(id, registers.claim(id), count);
      }
    }
  }

  /// Returns -1 for a node that is not an argument.
  int argument_number(NodeId id) const {
    const Node& node = body_.nodes[id];
    return node.op == ScalarOp::load ? body_.addresses[node.value].buffer : -1;
  }

 private:
  Nest body_;
  LaneProgram program_;
};

}  // namespace hlod
