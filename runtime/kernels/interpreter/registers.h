#pragma once

#include <cstddef>
#include <vector>

#include "runtime/abi/nest.h"
#include "runtime/kernels/interpreter/moves.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// A nest's nodes, made ready to compute on many lanes at once.
class LaneProgram {
 public:
  struct Line {
    Node node;
    Primitive primitive;  ///< Null for a source.
    const Moves* moves;
    size_t lane_offset;  ///< The bytes of one lane of all the nodes before it.
  };

  LaneProgram(const Nest& nest, Isa isa);

  const Line& operator[](NodeId id) const { return lines_[id]; }
  NodeId size() const { return static_cast<NodeId>(lines_.size()); }
  size_t lane_bytes() const { return lane_bytes_; }

 private:
  std::vector<Line> lines_;
  size_t lane_bytes_ = 0;
};

/// The lanes of each node of a program, on one thread. Memory comes from a stack that the thread
/// keeps, so registers are cheap to make, and must go in the reverse order.
class Registers {
 public:
  Registers(const LaneProgram& program, int64_t lanes);
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers();

  /// Where the node's value is now.
  void* operator[](NodeId id) const { return values_[id]; }
  /// Says that the node's value is at `lanes`.
  void bind(NodeId id, void* lanes) { values_[id] = lanes; }
  /// The node's own room, which now counts as its value.
  void* claim(NodeId id) { return values_[id] = rooms_ + program_[id].lane_offset * lanes_; }
  /// Room for one lane-full of any type.
  void* spare() const { return rooms_ + program_.lane_bytes() * lanes_; }

  /// Computes a constant, or a node with inputs, into `out`.
  void compute(NodeId id, void* out, int64_t count) {
    const auto& [node, primitive, moves, lane_offset] = program_[id];
    if (primitive) {
      primitive(out, values_[node.inputs[0]], values_[node.inputs[1]], values_[node.inputs[2]],
                count);
    } else {
      moves->fill(out, &node.value, count);
    }
    values_[id] = out;
  }

 private:
  const LaneProgram& program_;
  int64_t lanes_;
  void** values_;
  std::byte* rooms_;
};

}  // namespace hlod
