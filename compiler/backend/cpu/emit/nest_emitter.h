// Emits a nest's loops as LLVM IR.
#pragma once

#include <functional>

#include "compiler/backend/cpu/parameterized_kernel.h"

namespace llvm {
class Function;
class IRBuilderBase;
class Module;
class Value;
}  // namespace llvm

namespace hlod::cpu {

/// The values that stand for the arguments of a GeneratedFunction in a nest's code.
struct NestArguments {
  std::function<llvm::Value*(int number)> buffer;
  std::function<llvm::Value*(size_t address)> offset;
  llvm::Value* immediates;
  llvm::Value* begin;
  llvm::Value* end;
  llvm::Value* library;
};

/// Emits the kernel at the insertion point of `ir`. The IR is final: it is already vectorised and
/// its invariants are hoisted, so none of LLVM's IR passes needs to run.
void emit_nest(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
               const NestArguments& arguments);

/// A GeneratedFunction with no body yet.
llvm::Function* new_generated_function(llvm::Module& module);

/// Adds the kernel to `module` as a GeneratedFunction.
void emit_kernel(llvm::Module& module, const ParameterizedKernel& kernel, Isa isa);

}  // namespace hlod::cpu
