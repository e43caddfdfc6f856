// LLVM's IRBuilder, extended with a GPU's threads, barriers, shuffles and shared memory.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/backend/cuda/kernel.h"

namespace hlod::cuda {

/// Writes the function of a kernel, which every thread of a block runs.
class BlockBuilder : public llvm::IRBuilder<> {
 public:
  using Body = llvm::function_ref<void()>;

  /// Adds the function to `module`.
  BlockBuilder(llvm::Module& module, const Kernel& kernel);

  const Kernel& kernel() const { return kernel_; }
  llvm::Value* thread() const { return thread_; }
  llvm::Value* block() const { return block_; }
  /// Where a slot's buffer begins, or would begin if this block held all of it.
  llvm::Value* buffer(int slot);
  llvm::Value* immediate(int64_t number) { return function_->getArg(kernel_.pointers + number); }
  llvm::Value* variable(llvm::Type* type);

  void barrier();
  /// A butterfly shuffle: what `value` is in the thread of this warp whose number is this thread's
  /// XOR `bits`.
  llvm::Value* shuffle(llvm::Value* value, int bits);
  /// The address of a word of 64 bits in shared memory that belongs to `thread`.
  llvm::Value* exchange_slot(llvm::Value* thread);

  void when(llvm::Value* condition, Body body);
  /// Runs `body` for as long as `condition` holds.
  void repeat(llvm::function_ref<llvm::Value*()> condition, Body body);
  void count(llvm::Value* begin, llvm::Value* end, int64_t step,
             llvm::function_ref<void(llvm::Value*)> body);

 private:
  llvm::Value* shared_memory(llvm::StringRef name, int64_t bytes);
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(getContext(), "", function_); }

  const Kernel& kernel_;
  llvm::Function* function_;
  llvm::Value *thread_, *block_;
};

/// `trip` counts the trips of the repeat around the stage, if there is one.
void emit_stage(BlockBuilder& ir, const Stage& stage, llvm::Value* trip);

}  // namespace hlod::cuda
