#include "runtime/kernels/interpreter/registers.h"

#include "runtime/cpu/memory.h"

namespace hlod {
namespace {

constexpr int64_t kLaneMultiple = 64;  // This starts every register on its own cache line.
constexpr size_t kWidestElement = 16;

/// A thread's stack of register memory. It has a block for each level of nesting, grown as needed.
class Workspace {
 public:
  std::byte* push(size_t bytes) {
    if (depth_ == blocks_.size()) blocks_.emplace_back();
    Memory& block = blocks_[depth_];
    if (block.get_deleter().bytes < bytes) block = allocate(bytes);
    ++depth_;
    return block.get();
  }
  void pop() { --depth_; }

 private:
  std::vector<Memory> blocks_;
  size_t depth_ = 0;
};

thread_local Workspace workspace;

}  // namespace

LaneProgram::LaneProgram(const Nest& nest, Isa isa) {
  lines_.reserve(nest.nodes.size());
  for (const Node& node : nest.nodes) {
    const Primitive primitive =
        arity(node.op) == 0
            ? nullptr
            : find_primitive(isa, node.op, node.type, nest.nodes[node.used().back()].type);
    const Moves& moves = moves_of_size(byte_size(node.type));
    lines_.push_back({node, primitive, &moves, lane_bytes_});
    lane_bytes_ += moves.bytes;
  }
}

Registers::Registers(const LaneProgram& program, int64_t lanes)
    : program_(program), lanes_((lanes + kLaneMultiple - 1) / kLaneMultiple * kLaneMultiple) {
  const size_t room_bytes = (program.lane_bytes() + kWidestElement) * lanes_;
  rooms_ = workspace.push(room_bytes + program.size() * sizeof(void*));
  values_ = reinterpret_cast<void**>(rooms_ + room_bytes);
  values_[0] = nullptr;  // Unused inputs name node 0.
}

Registers::~Registers() { workspace.pop(); }

}  // namespace hlod
