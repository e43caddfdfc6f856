#pragma once

#include "compiler/backend/scalar_emitter.h"

// Rare functions of floats, and rare arguments of common ones, are left to the kernel library. So
// one such node does not send its whole nest to the interpreter.

namespace hlod::cpu {

/// Whether emit_node can compute this node. `input` is the type of its last input.
bool can_emit_node(const Node& node, ElementType input, codegen::Machine machine);

/// As codegen::emit_op, and may start a new block. `library` is the kernel's LibraryFunction.
llvm::Value* emit_node(llvm::IRBuilderBase& ir, const Node& node, ElementType input,
                       std::span<llvm::Value* const> inputs, codegen::Machine machine,
                       llvm::Value* library);

}  // namespace hlod::cpu
