#pragma once

// The interpreter's registers. A register holds one node's values at many points of a nest, and
// each point is called a lane.

#include <cstddef>
#include <vector>

#include "runtime/abi/nest.h"
#include "runtime/kernels/interpreter/moves.h"
#include "runtime/kernels/interpreter/primitives.h"

namespace hlod {

/// A nest's nodes, each with the primitive that computes it.
class LaneProgram {
 public:
  struct Line {
    Node node;
    Primitive primitive;  ///< It is null for a node without inputs.
    const Moves* moves;
    size_t lane_offset;  ///< The sum of the element sizes of the nodes before it.
  };

  LaneProgram(const Nest& nest, Isa isa);

  const Line& operator[](NodeId id) const { return lines_[id]; }
  NodeId size() const { return static_cast<NodeId>(lines_.size()); }
  size_t lane_bytes() const { return lane_bytes_; }

 private:
  std::vector<Line> lines_;
  size_t lane_bytes_ = 0;
};

/// The registers of one thread. Their memory comes from a stack that the thread keeps, so they are
/// cheap to make, and must be destroyed in the reverse order of their construction.
class Registers {
 public:
  Registers(const LaneProgram& program, int64_t lanes);
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers();

  /// Returns where the node's value is.
  void* operator[](NodeId id) const { return values_[id]; }
  /// Records that the node's value is at `lanes`, outside its register.
  void bind(NodeId id, void* lanes) { values_[id] = lanes; }
  /// Returns the node's register, and records that its value is there.
  void* claim(NodeId id) { return values_[id] = rooms_ + program_[id].lane_offset * lanes_; }
  /// Returns an extra register that is wide enough for any type.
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
