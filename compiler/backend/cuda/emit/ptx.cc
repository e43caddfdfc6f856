#include "compiler/backend/cuda/emit/ptx.h"

#include <llvm-c/Target.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/backend/cuda/emit/block_builder.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

using llvm::Value;

constexpr const char* kTriple = "nvptx64-nvidia-cuda";
/// The PTX version of CUDA 12.1, which is the first in which a kernel can take more than 512
/// arguments.
constexpr const char* kPtxVersion = "+ptx81";

void emit(BlockBuilder& ir, std::span<const Action> actions, Value* trip);

void emit_branch(BlockBuilder& ir, const Action& branch, Value* trip) {
  Value* selector = ir.CreateLoad(ir.getInt32Ty(), ir.buffer(static_cast<int>(branch.number)));
  ir.barrier();
  for (size_t i = 0; i < branch.blocks.size(); ++i) {
    const auto test =
        i + 1 < branch.blocks.size() ? llvm::CmpInst::ICMP_EQ : llvm::CmpInst::ICMP_UGE;
    ir.when(ir.CreateICmp(test, selector, ir.getInt32(i)),
            [&] { emit(ir, branch.blocks[i], trip); });
  }
}

void emit_loop(BlockBuilder& ir, const Action& loop, Value* trip) {
  const auto condition = [&] {
    emit(ir, loop.blocks[0], trip);
    Value* flag = ir.CreateLoad(ir.getInt8Ty(), ir.buffer(static_cast<int>(loop.number)));
    ir.barrier();
    return ir.CreateIsNotNull(flag);
  };
  ir.repeat(condition, [&] { emit(ir, loop.blocks[1], trip); });
}

void emit(BlockBuilder& ir, std::span<const Action> actions, Value* trip) {
  for (const Action& action : actions) {
    if (action.stage) emit_stage(ir, *action.stage, trip);
    if (action.kind == Action::Kind::barrier) ir.barrier();
    if (action.kind == Action::Kind::loop) emit_loop(ir, action, trip);
    if (action.kind == Action::Kind::branch) emit_branch(ir, action, trip);
    if (action.kind == Action::Kind::repeat) {
      ir.count(ir.getInt64(0), ir.getInt64(action.number), 1,
               [&](Value* count) { emit(ir, action.blocks[0], count); });
    }
  }
}

const llvm::Target& nvptx() {
  static const llvm::Target* const target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(kTriple, error);
    if (!found) fail(Fault::environment, "LLVM cannot generate PTX: {}", error);
    return found;
  }();
  return *target;
}

}  // namespace

std::string ptx_of(const Kernel& kernel, int architecture) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  const std::unique_ptr<llvm::TargetMachine> machine(
      nvptx().createTargetMachine(kTriple, fmt::format("sm_{}", architecture), kPtxVersion, options,
                                  {}, {}, llvm::CodeGenOptLevel::Less));
  llvm::LLVMContext context;
  llvm::Module module("", context);
  module.setTargetTriple(kTriple);
  module.setDataLayout(machine->createDataLayout());
  BlockBuilder ir(module, kernel);
  emit(ir, kernel.actions, nullptr);
  ir.CreateRetVoid();

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile,
                                   /*DisableVerify=*/true)) {
    fail(Fault::environment, "LLVM cannot write PTX");
  }
  passes.run(module);
  return std::string(text);
}

}  // namespace hlod::cuda
