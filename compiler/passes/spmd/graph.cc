#include "compiler/passes/spmd/graph.h"

#include <cmath>

#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::spmd {

std::optional<int64_t> Graph::integer_at(ValueId id, int64_t position) const {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && values[id].maker; ++step) {
    const Node& node = *values[id].maker;
    const hlo::Shape& shape = *values[id].shape;
    size_t operand = 0;
    switch (node.instruction.op) {
      case hlo::Op::constant: {
        const int size = byte_size(shape.element);
        const double number = plan::to_double(
            shape.element, module.literal(node.instruction).substr(position * size, size));
        if (std::abs(number) > 0x1p53) return std::nullopt;
        return static_cast<int64_t>(number);
      }
      case hlo::Op::copy:
      case hlo::Op::reshape: break;
      case hlo::Op::broadcast:
        if (values[node.operands[0]].shape->elements() != 1) return std::nullopt;
        position = 0;
        break;
      case hlo::Op::concatenate:
        if (shape.rank() != 1) return std::nullopt;
        while (position >= values[node.operands[operand]].shape->dims[0]) {
          position -= values[node.operands[operand++]].shape->dims[0];
        }
        break;
      default: return std::nullopt;
    }
    id = node.operands[operand];
  }
  return std::nullopt;
}

}  // namespace hlod::spmd
