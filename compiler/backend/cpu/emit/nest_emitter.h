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

/// Where a kernel's code finds what a GeneratedFunction is given.
struct NestArguments {
  std::function<llvm::Value*(int number)> buffer;
  std::function<llvm::Value*(size_t address)> offset;
  llvm::Value* immediates;
  llvm::Value* begin;
  llvm::Value* end;
  llvm::Value* library;
};

/// Emits the kernel where `ir` stands. The IR is final: it is already vectorised and hoisted, so
/// that none of LLVM's IR passes need run.
void emit_nest(llvm::IRBuilderBase& ir, const ParameterizedKernel& kernel, Isa isa,
               const NestArguments& arguments);

/// A GeneratedFunction with no body yet.
llvm::Function* new_generated_function(llvm::Module& module);

/// Adds the kernel to `module` as a GeneratedFunction.
void emit_kernel(llvm::Module& module, const ParameterizedKernel& kernel, Isa isa);

}  // namespace hlod::cpu
