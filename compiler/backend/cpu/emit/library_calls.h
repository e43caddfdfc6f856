// Lets generated code call the kernel library, for rare functions of floats and for rare arguments
// of common ones. So one such node does not send its whole nest to the interpreter. Transposes are
// the library's too, since LLVM is slow to compile their shuffles.
#pragma once

#include "compiler/backend/scalar_emitter.h"

namespace hlod::cpu {

/// Whether emit_node can compute this node. `input` is the type of its last input.
bool can_emit_node(const Node& node, ElementType input, codegen::Machine machine);

/// Like codegen::emit_op, but it may start a new basic block. `library` points to the Library.
llvm::Value* emit_node(llvm::IRBuilderBase& ir, const Node& node, ElementType input,
                       std::span<llvm::Value* const> inputs, codegen::Machine machine,
                       llvm::Value* library);

/// Calls the library's Transpose for elements of this size.
void emit_transpose(llvm::IRBuilderBase& ir, int element_bytes,
                    std::initializer_list<llvm::Value*> arguments, llvm::Value* library);

/// Adds stack memory to the function that is being emitted.
llvm::Value* stack_slot(llvm::IRBuilderBase& ir, llvm::Type* type);

}  // namespace hlod::cpu
