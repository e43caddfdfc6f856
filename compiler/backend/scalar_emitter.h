// Emits LLVM IR for single nodes of a nest, on scalars or on vectors of any width. Both back ends
// use it, and none of its code calls a library.
#pragma once

#include <span>

#include "runtime/abi/isa.h"
#include "runtime/abi/nest.h"

namespace llvm {
class IRBuilderBase;
class LLVMContext;
class Type;
class Value;
}  // namespace llvm

namespace hlod::codegen {

/// A basic x86 has no instructions that fuse a multiply-add, round, or convert f16.
enum class Machine { basic_x86, modern_x86, gpu };

inline Machine machine_of(Isa isa) {
  return isa == Isa::portable ? Machine::basic_x86 : Machine::modern_x86;
}

/// Whether there is inline code for this node. `input` is the type of its last input.
bool can_emit(const Node& node, ElementType input, Machine machine);

/// In registers pred is i1, and a type that is only stored is an integer.
llvm::Type* register_type(llvm::LLVMContext& context, ElementType type);

/// The inputs are all scalars, or all vectors of one width. Besides what can_emit allows, this
/// takes the sin and cos of angles below kLargestAngle.
llvm::Value* emit_op(llvm::IRBuilderBase& ir, ScalarOp op, ElementType result, ElementType input,
                     std::span<llvm::Value* const> inputs, Machine machine);

}  // namespace hlod::codegen
