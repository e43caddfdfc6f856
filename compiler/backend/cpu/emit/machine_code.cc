#include "compiler/backend/cpu/emit/machine_code.h"

#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>

#include <map>

#include "compiler/backend/cpu/emit/linker.h"
#include "compiler/backend/cpu/emit/nest_emitter.h"
#include "compiler/backend/cpu/emit/routine_emitter.h"
#include "support/error.h"

namespace hlod::cpu {
namespace {

constexpr const char* kTriple = "x86_64-unknown-linux-gnu";
constexpr const char* kProcessors[] = {"x86-64", "x86-64-v3", "x86-64-v4"};

const llvm::Target& x86() {
  static const llvm::Target* const target = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    // These two passes are turned off, since the emitter has already done what they would.
    const char* const options[] = {"hlod", "-disable-lsr", "-disable-cgp"};
    llvm::cl::ParseCommandLineOptions(std::size(options), options);
    std::string error;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(kTriple, error);
    if (!found) fail(Fault::environment, "LLVM cannot generate x86-64 code: {}", error);
    return found;
  }();
  return *target;
}

/// LLVM's quick instruction selector does a select of floats as a vector blend, and folds a load
/// into that. The blend then reads 16 bytes, which may lie past the end of an array. It folds no
/// volatile load.
void keep_scalar_loads_apart(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& each : llvm::instructions(function)) {
      auto* load = llvm::dyn_cast<llvm::LoadInst>(&each);
      if (load && load->getType()->isFloatingPointTy()) load->setVolatile(true);
    }
  }
}

/// One thread's instance of LLVM's code generator. It is kept between kernels, because setting up
/// the passes costs as much as running them on a small kernel.
class Generator {
 public:
  Generator(Isa isa, Effort effort)
      : machine_(x86().createTargetMachine(
            kTriple, kProcessors[static_cast<int>(isa)], "", options(), llvm::Reloc::PIC_,
            llvm::CodeModel::Small,
            effort == Effort::quick ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Less)) {
    if (machine_->addPassesToEmitFile(passes_, stream_, nullptr, llvm::CodeGenFileType::ObjectFile,
                                      /*DisableVerify=*/true)) {
      fail(Fault::environment, "LLVM cannot write object code");
    }
  }

  std::string generate(llvm::function_ref<void(llvm::Module&)> emit) {
    llvm::LLVMContext context;
    llvm::Module module("", context);
    module.setTargetTriple(kTriple);
    module.setDataLayout(machine_->createDataLayout());
    emit(module);
    if (machine_->getOptLevel() == llvm::CodeGenOptLevel::None) keep_scalar_loads_apart(module);
    object_.clear();
    passes_.run(module);
    return link({object_.data(), object_.size()});
  }

 private:
  static llvm::TargetOptions options() {
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return options;
  }

  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallVector<char, 0> object_;
  llvm::raw_svector_ostream stream_{object_};
  llvm::legacy::PassManager passes_;
};

Generator& own_generator(Isa isa, Effort effort) {
  thread_local std::map<std::pair<Isa, Effort>, Generator> generators;
  return generators.try_emplace({isa, effort}, isa, effort).first->second;
}

}  // namespace

std::string machine_code(const ParameterizedKernel& kernel, Isa isa, Effort effort) {
  return own_generator(isa, effort).generate([&](auto& module) {
    emit_kernel(module, kernel, isa);
  });
}

std::string machine_code(const ParameterizedRoutine& routine, Isa isa, Effort effort) {
  return own_generator(isa, effort).generate([&](auto& module) {
    emit_routine(module, routine, isa);
  });
}

std::string llvm_ir(std::span<const ParameterizedKernel> kernels,
                    std::span<const ParameterizedRoutine> routines, Isa isa) {
  llvm::LLVMContext context;
  llvm::Module module("", context);
  module.setTargetTriple(kTriple);
  for (const ParameterizedKernel& kernel : kernels) emit_kernel(module, kernel, isa);
  for (const ParameterizedRoutine& routine : routines) emit_routine(module, routine, isa);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, nullptr);
  return text;
}

std::string_view llvm_version() { return LLVM_VERSION_STRING; }

}  // namespace hlod::cpu
