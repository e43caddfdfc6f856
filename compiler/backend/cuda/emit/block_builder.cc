#include "compiler/backend/cuda/emit/block_builder.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

namespace hlod::cuda {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

}  // namespace

BlockBuilder::BlockBuilder(llvm::Module& module, const Kernel& kernel)
    : IRBuilder(module.getContext()), kernel_(kernel) {
  std::vector<llvm::Type*> parameters(kernel.pointers, getPtrTy(kGlobalSpace));
  parameters.resize(kernel.pointers + kernel.immediates, getInt64Ty());
  function_ = llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), parameters, false),
                                     llvm::Function::ExternalLinkage, "kernel", module);
  function_->setCallingConv(llvm::CallingConv::PTX_Kernel);
  function_->setConvergent();
  function_->addFnAttr("denormal-fp-math-f32", "preserve-sign");
  module.getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(llvm::MDNode::get(
          getContext(),
          {llvm::ValueAsMetadata::get(function_), llvm::MDString::get(getContext(), "maxntidx"),
           llvm::ValueAsMetadata::get(getInt32(kernel.threads))}));

  SetInsertPoint(new_block());
  // The mask changes nothing, but tells LLVM the range of the thread's number, so that it can drop
  // tests.
  thread_ =
      CreateAnd(CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {}, {}), kernel.threads - 1);
  block_ = CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}, {});
}

Value* BlockBuilder::buffer(int slot) {
  const auto [argument, at, part_bytes] = kernel_.slots[slot];
  if (argument >= 0) return function_->getArg(argument);
  Value* before = CreateMul(CreateZExt(block_, getInt64Ty()), getInt64(part_bytes));
  return CreatePtrAdd(shared_memory("parts", kernel_.shared_bytes),
                      CreateSub(getInt64(at), before));
}

Value* BlockBuilder::variable(llvm::Type* type) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  return IRBuilder(&entry, entry.begin()).CreateAlloca(type);
}

void BlockBuilder::barrier() { CreateIntrinsic(Intrinsic::nvvm_barrier0, {}, {}); }

Value* BlockBuilder::shuffle(Value* value, int bits) {
  const unsigned size = value->getType()->getScalarSizeInBits();
  Value* whole = CreateBitCast(value, getIntNTy(size));
  Value* result = nullptr;
  for (unsigned low = 0; low < size; low += 32) {
    Value* word = CreateZExtOrTrunc(CreateLShr(whole, low), getInt32Ty());
    word = CreateIntrinsic(Intrinsic::nvvm_shfl_sync_bfly_i32, {},
                           {getInt32(~0U), word, getInt32(bits), getInt32(kWarp - 1)});
    word = CreateShl(CreateZExtOrTrunc(word, whole->getType()), low);
    result = result ? CreateOr(result, word) : word;
  }
  return CreateBitCast(result, value->getType());
}

Value* BlockBuilder::exchange_slot(Value* thread) {
  return CreateGEP(getInt64Ty(), shared_memory("mailboxes", int64_t{8} * kernel_.threads), thread);
}

void BlockBuilder::when(Value* condition, Body body) {
  if (condition == getTrue()) return body();
  llvm::BasicBlock* inside = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, inside, after);
  SetInsertPoint(inside);
  body();
  CreateBr(after);
  SetInsertPoint(after);
}

void BlockBuilder::repeat(llvm::function_ref<Value*()> condition, Body body) {
  llvm::BasicBlock* head = new_block();
  llvm::BasicBlock* inside = new_block();
  llvm::BasicBlock* after = new_block();
  CreateBr(head);
  SetInsertPoint(head);
  CreateCondBr(condition(), inside, after);
  SetInsertPoint(inside);
  body();
  CreateBr(head);
  SetInsertPoint(after);
}

void BlockBuilder::count(Value* begin, Value* end, int64_t step,
                         llvm::function_ref<void(Value*)> body) {
  // The test goes at the end, because ptxas unrolls only such loops.
  when(CreateICmpSLT(begin, end), [&] {
    llvm::BasicBlock* before = GetInsertBlock();
    llvm::BasicBlock* inside = new_block();
    llvm::BasicBlock* after = new_block();
    CreateBr(inside);
    SetInsertPoint(inside);
    llvm::PHINode* counter = CreatePHI(begin->getType(), 2);
    body(counter);
    Value* next = CreateNSWAdd(counter, llvm::ConstantInt::get(begin->getType(), step));
    counter->addIncoming(begin, before);
    counter->addIncoming(next, GetInsertBlock());
    CreateCondBr(CreateICmpSLT(next, end), inside, after);
    SetInsertPoint(after);
  });
}

Value* BlockBuilder::shared_memory(llvm::StringRef name, int64_t bytes) {
  llvm::Module& module = *function_->getParent();
  llvm::Type* type = llvm::ArrayType::get(getInt8Ty(), bytes);
  llvm::GlobalVariable* memory = module.getNamedGlobal(name);
  if (!memory) {
    memory = new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::InternalLinkage,
                                      llvm::UndefValue::get(type), name, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    memory->setAlignment(llvm::Align(16));
  }
  return memory;
}

}  // namespace hlod::cuda
