#include "compiler/backend/cpu/emit/library_calls.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>

#include <bit>

#include "runtime/abi/elementary.h"
#include "runtime/abi/generated.h"

namespace hlod::cpu {
namespace {

using llvm::Value;

/// Calls the function whose pointer lies at this offset in the Library.
void call_entry(llvm::IRBuilderBase& ir, Value* library, size_t offset,
                llvm::ArrayRef<Value*> arguments) {
  llvm::SmallVector<llvm::Type*, 8> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  Value* function =
      ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getInt8Ty(), library, offset));
  ir.CreateCall(llvm::FunctionType::get(ir.getVoidTy(), types, false), function, arguments);
}

Value* call_library(llvm::IRBuilderBase& ir, const Node& node, std::span<Value* const> inputs,
                    Value* library) {
  llvm::Type* type = inputs[0]->getType();
  llvm::SmallVector<Value*, 2> slots;
  for (Value* input : inputs) {
    slots.push_back(stack_slot(ir, type));
    ir.CreateStore(input, slots.back());
  }
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  Value* const arguments[] = {slots.front(),
                              slots.front(),
                              slots.back(),
                              ir.getInt64(vector ? vector->getNumElements() : 1),
                              ir.getInt32(static_cast<uint32_t>(node.op)),
                              ir.getInt32(static_cast<uint32_t>(node.type))};
  call_entry(ir, library, offsetof(Library, compute), arguments);
  return ir.CreateLoad(type, slots.front());
}

/// A vector with a huge angle goes to the library, which gives its other lanes the same bits.
Value* emit_trigonometric(llvm::IRBuilderBase& ir, const Node& node, Value* angle, Value* library) {
  Value* usual = codegen::emit_op(ir, node.op, node.type, node.type, {&angle, 1},
                                  codegen::Machine::modern_x86);
  const double limit = node.type == ElementType::f32 ? kLargestAngle<float> : kLargestAngle<double>;
  Value* huge = ir.CreateFCmpOGE(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, angle),
                                 llvm::ConstantFP::get(angle->getType(), limit));
  if (const auto* lanes = llvm::dyn_cast<llvm::FixedVectorType>(huge->getType())) {
    huge = ir.CreateIsNotNull(ir.CreateBitCast(huge, ir.getIntNTy(lanes->getNumElements())));
  }
  llvm::BasicBlock* before = ir.GetInsertBlock();
  auto* rare = llvm::BasicBlock::Create(ir.getContext(), "", before->getParent());
  auto* after = llvm::BasicBlock::Create(ir.getContext(), "", before->getParent());
  ir.CreateCondBr(huge, rare, after,
                  llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());
  ir.SetInsertPoint(rare);
  Value* exact = call_library(ir, node, {&angle, 1}, library);
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  llvm::PHINode* result = ir.CreatePHI(angle->getType(), 2);
  result->addIncoming(usual, before);
  result->addIncoming(exact, rare);
  return result;
}

}  // namespace

bool can_emit_node(const Node& node, ElementType input, codegen::Machine machine) {
  const bool fits_library_call = is_float(input) && node.type == input && arity(node.op) <= 2;
  return codegen::can_emit(node, input, machine) || fits_library_call;
}

Value* emit_node(llvm::IRBuilderBase& ir, const Node& node, ElementType input,
                 std::span<Value* const> inputs, codegen::Machine machine, Value* library) {
  if (codegen::can_emit(node, input, machine)) {
    return codegen::emit_op(ir, node.op, node.type, input, inputs, machine);
  }
  const bool is_wave = node.op == ScalarOp::sin || node.op == ScalarOp::cos;
  return is_wave && machine == codegen::Machine::modern_x86
             ? emit_trigonometric(ir, node, inputs[0], library)
             : call_library(ir, node, inputs, library);
}

void emit_transpose(llvm::IRBuilderBase& ir, int element_bytes,
                    std::initializer_list<Value*> arguments, Value* library) {
  const size_t number = std::countr_zero<unsigned>(element_bytes);
  call_entry(ir, library, offsetof(Library, transposes) + number * sizeof(Transpose), arguments);
}

Value* stack_slot(llvm::IRBuilderBase& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace hlod::cpu
