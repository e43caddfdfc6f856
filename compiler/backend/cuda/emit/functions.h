#pragma once

#include <span>

#include "runtime/abi/nest.h"

namespace llvm {
class Value;
}

// The code for single nodes that all targets share, and the little that a GPU adds to it.
// `input` is the type of the node's last input.

namespace hlod::cuda {

class BlockBuilder;

bool has_code(const Node& node, ElementType input);
llvm::Value* emit_node(BlockBuilder& ir, const Node& node, ElementType input,
                       std::span<llvm::Value* const> inputs);

}  // namespace hlod::cuda
