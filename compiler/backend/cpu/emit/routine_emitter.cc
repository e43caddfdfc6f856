#include "compiler/backend/cpu/emit/routine_emitter.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/backend/cpu/emit/nest_emitter.h"

namespace hlod::cpu {
namespace {

class RoutineEmitter {
 public:
  RoutineEmitter(llvm::Function& function, const ParameterizedRoutine& parameterized, Isa isa)
      : function_(function),
        general_(parameterized),
        routine_(*parameterized.routine),
        isa_(isa),
        ir_(new_block()) {}

  void emit() {
    for (const plan::Routine::Slot& slot : routine_.slots) {
      if (!slot.is_held()) {
        slots_.push_back(argument(slot));
        continue;
      }
      llvm::AllocaInst* held = ir_.CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), slot.bytes));
      held->setAlignment(llvm::Align(16));
      slots_.push_back(held);
      if (slot.argument >= 0) copy(argument(slot), held, slot.bytes);
    }
    block(routine_.steps);
    for (size_t i = 0; i < slots_.size(); ++i) {
      const plan::Routine::Slot& slot = routine_.slots[i];
      if (slot.is_held() && slot.is_written && slot.argument >= 0) {
        copy(slots_[i], argument(slot), slot.bytes);
      }
    }
    ir_.CreateRetVoid();
  }

 private:
  void block(const plan::Block& steps) {
    for (const plan::Step& step : steps) {
      switch (step.kind) {
        case plan::Step::Kind::loop: loop(step); break;
        case plan::Step::Kind::branch: branch(step); break;
        default: call(step);
      }
    }
  }

  void loop(const plan::Step& step) {
    llvm::BasicBlock* condition = new_block();
    ir_.CreateBr(condition);
    ir_.SetInsertPoint(condition);
    block(step.blocks[0]);
    llvm::BasicBlock* body = new_block();
    llvm::BasicBlock* after = new_block();
    ir_.CreateCondBr(ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), buffer(step, 0))), body,
                     after);
    ir_.SetInsertPoint(body);
    block(step.blocks[1]);
    ir_.CreateBr(condition);
    ir_.SetInsertPoint(after);
  }

  /// Emits a chain of tests, because a switch may become a jump table, which linker.cc cannot
  /// place.
  void branch(const plan::Step& step) {
    llvm::Value* selector = ir_.CreateLoad(ir_.getInt32Ty(), buffer(step, 0));
    llvm::BasicBlock* after = new_block();
    for (uint32_t i = 0; i + 1 < step.blocks.size(); ++i) {
      llvm::BasicBlock* taken = new_block();
      llvm::BasicBlock* others = new_block();
      ir_.CreateCondBr(ir_.CreateICmpEQ(selector, ir_.getInt32(i)), taken, others);
      ir_.SetInsertPoint(taken);
      block(step.blocks[i]);
      ir_.CreateBr(after);
      ir_.SetInsertPoint(others);
    }
    block(step.blocks.back());
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void call(const plan::Step& step) {
    if (!routine_.callees[step.kernel].nest) {
      if (step.uses[0].buffer == step.uses[1].buffer) return;
      return copy(buffer(step, 0), buffer(step, 1), routine_.callees[step.kernel].copied_bytes);
    }
    const ParameterizedRoutine::Callee& callee = general_.callees[step.kernel];
    emit_nest(ir_, callee.kernel, isa_,
              {.buffer = [&](int number) { return buffer(step, number); },
               .offset = [&](size_t address) { return ir_.getInt64(callee.offsets[address]); },
               .immediates = ir_.CreateConstGEP1_64(ir_.getInt64Ty(), function_.getArg(1),
                                                    callee.first_immediate),
               .begin = ir_.getInt64(0),
               .end = ir_.getInt64(callee.units),
               .library = function_.getArg(4)});
  }

  /// A long copy becomes a loop, since generated code cannot call memcpy.
  void copy(llvm::Value* from, llvm::Value* to, uint64_t bytes) {
    constexpr uint64_t kStep = 128;
    const auto piece = [&](llvm::Value* at, uint64_t size) {
      const auto moved = [&](llvm::Value* start) {
        return at ? ir_.CreateGEP(ir_.getInt8Ty(), start, at) : start;
      };
      if (size > 0) ir_.CreateMemCpyInline(moved(to), {}, moved(from), {}, ir_.getInt64(size));
    };
    if (bytes <= kStep) return piece(nullptr, bytes);
    llvm::Value* whole = ir_.getInt64(bytes / kStep * kStep);
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* head = new_block();
    llvm::BasicBlock* after = new_block();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    llvm::PHINode* at = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    piece(at, kStep);
    llvm::Value* next = ir_.CreateAdd(at, ir_.getInt64(kStep));
    at->addIncoming(ir_.getInt64(0), before);
    at->addIncoming(next, head);
    ir_.CreateCondBr(ir_.CreateICmpULT(next, whole), head, after);
    ir_.SetInsertPoint(after);
    piece(whole, bytes % kStep);
  }

  llvm::Value* argument(const plan::Routine::Slot& slot) {
    return ir_.CreateLoad(
        ir_.getPtrTy(), ir_.CreateConstGEP1_64(ir_.getPtrTy(), function_.getArg(0), slot.argument));
  }
  llvm::Value* buffer(const plan::Step& step, int number) const {
    return slots_[step.uses[number].buffer];
  }
  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(function_.getContext(), "", &function_);
  }

  llvm::Function& function_;
  const ParameterizedRoutine& general_;
  const plan::Routine& routine_;
  Isa isa_;
  llvm::IRBuilder<> ir_;
  std::vector<llvm::Value*> slots_;
};

/// SROA leaves plain copies for the pieces that stay in memory, and those may become calls.
void inline_copies(llvm::Function& function) {
  for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&each);
    if (!copy || llvm::isa<llvm::MemCpyInlineInst>(copy)) continue;
    llvm::IRBuilder<>(copy).CreateMemCpyInline(copy->getRawDest(), {}, copy->getRawSource(), {},
                                               copy->getLength());
    copy->eraseFromParent();
  }
}

}  // namespace

void emit_routine(llvm::Module& module, const ParameterizedRoutine& routine, Isa isa) {
  llvm::Function* function = new_generated_function(module);
  RoutineEmitter(*function, routine, isa).emit();
  // The one IR pass that hlod runs: it moves what the stack holds into registers.
  llvm::legacy::FunctionPassManager passes(&module);
  passes.add(llvm::createSROAPass());
  passes.doInitialization();
  passes.run(*function);
  inline_copies(*function);
}

}  // namespace hlod::cpu
