// Emits single nodes for a GPU, which adds a few cases to backend/scalar_emitter.h. In both
// functions, `input` is the type of the node's last input.
#pragma once

#include <span>

#include "runtime/abi/nest.h"

namespace llvm {
class Value;
}

namespace hlod::cuda {

class BlockBuilder;

bool has_code(const Node& node, ElementType input);
llvm::Value* emit_node(BlockBuilder& ir, const Node& node, ElementType input,
                       std::span<llvm::Value* const> inputs);

}  // namespace hlod::cuda
