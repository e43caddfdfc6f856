#include "compiler/compiler.h"

#include "compiler/backend/cpu/code_generator.h"
#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/backend/cuda/assembler.h"
#include "compiler/ir/canonical.h"
#include "compiler/ir/replicas.h"
#include "compiler/packed_module.h"
#include "compiler/pipeline.h"
#include "compiler/plan/planning.h"
#include "compiler/read/read.h"
#include "proto/hlox.h"
#include "runtime/abi/kernel.h"
#include "support/sha256.h"

namespace hlod::compiler {

extern const char kSourceDigest[];  // Written by the build.

std::string_view identity() {
  static const std::string digest =
      Sha256().field("sources", kSourceDigest).field("llvm", cpu::llvm_version()).hex();
  return digest;
}

void warm_up() {
  // Two kernels, so that a second thread makes its code generator too.
  Compilation(R"(HloModule warm_up
    ENTRY main {
      x = f32[64] parameter(0)
      y = f32[8] parameter(1)
      a = f32[64] tanh(x)
      b = f32[8] negate(y)
      ROOT r = (f32[64], f32[8]) tuple(a, b)
    })",
              {})
      .finish();
}

struct Compilation::State {
  Options options;
  hlo::Module module;
  std::string key;
  std::optional<PackedModule> packed_module;  ///< For the executable to carry.

  cpu::CpuTarget target(KernelStore* kernels = nullptr) const {
    const auto* cpu = std::get_if<CpuTarget>(&options.target);
    return {cpu ? *cpu->isa : Isa::portable,
            options.level == Level::o1 ? cpu::Effort::quick : cpu::Effort::thorough, kernels};
  }
};

Compilation::Compilation(std::string_view module, const Options& options)
    : state_(new State{resolve(options), hlo::read_module(module)}) {
  hlo::canonicalize(state_->module);
  state_->options.replicas = hlo::replicas_for(state_->module, options.replicas);
  Sha256 key;
  key.field("module", hlo::canonical_digest(state_->module))
      .field("level", name(state_->options.level))
      .field("target", to_string(state_->options.target))
      .field("replicas", state_->options.replicas)
      .field("compiler", identity());
  if (std::holds_alternative<CudaTarget>(options.target))
    key.field("assembler", version_of(options.assembler));
  if (options.check_nan) key.field("check-nan", module);
  if (options.verify) key.field("verify", 1);
  state_->key = key.hex();
}

Compilation::~Compilation() = default;

const std::string& Compilation::key() const { return state_->key; }
const Options& Compilation::options() const { return state_->options; }
const hlo::Module& Compilation::module() const { return state_->module; }

bool Compilation::is_trivial() const {
  constexpr int64_t kMostInstructions = 256;
  constexpr size_t kMostConstantBytes = 16 << 10;
  const Options& options = state_->options;
  const hlo::Module& module = state_->module;
  if (options.level != Level::eager || options.replicas != 1 ||
      std::holds_alternative<CudaTarget>(options.target)) {
    return false;
  }
  std::vector<int64_t> inlined_sizes;
  for (const hlo::Computation& computation : module.computations) {
    int64_t size = computation.size();
    for (const hlo::Instruction& instruction : computation.instructions) {
      for (const hlo::ComputationId callee : instruction.calls) size += inlined_sizes[callee];
    }
    if (size > kMostInstructions) return false;
    inlined_sizes.push_back(size);
  }
  size_t constant_bytes = 0;
  for (const hlo::Literal& literal : module.literals) constant_bytes += literal.size();
  return constant_bytes <= kMostConstantBytes;
}

void Compilation::pack_module() {
  if (!state_->packed_module) state_->packed_module.emplace(state_->module);
}

Inspection Compilation::inspect() {
  Inspection inspection;
  inspection.ops = count_ops(state_->module);
  cpu::CpuTarget target = state_->target();
  Work work{state_->options, target, std::move(state_->module)};
  run_pipeline(work, {}, {});
  describe_plan(work.module, work.plan, inspection);
  inspection.code_bytes = std::ssize(work.code);
  return inspection;
}

Compiled Compilation::finish(const PhaseListener& on_phase, const DumpListener& on_dump,
                             KernelStore* kernels) {
  const Options& options = state_->options;
  pack_module();
  cpu::CpuTarget target = state_->target(kernels);
  Work work{options, target, std::move(state_->module), kernels};
  run_pipeline(work, on_phase, on_dump);

  if (on_phase) on_phase("write", 1);
  google::protobuf::Arena arena;
  auto& executable = *google::protobuf::Arena::CreateMessage<proto::Executable>(&arena);
  executable.set_kernel_interface(kKernelInterface);
  executable.set_level(std::string(name(options.level)));
  executable.set_target(to_string(options.target));
  executable.set_replicas(options.replicas);
  executable.set_key(state_->key);
  if (work.gpu) work.plan.entry.clear();  // Its steps are in the code section.
  plan::write_program(work.plan, executable);
  const std::string program = executable.SerializeAsString();

  // The plan has a copy of each constant, and the file is about to be another.
  work.module.literals.clear();
  HloxSections sections{program, work.code, work.plan.constants};
  state_->packed_module->add_to(sections, work.plan);
  return {write_hlox(sections), total_bytes(work.plan.parameters), total_bytes(work.plan.results),
          work.plan.scratch_bytes};
}

}  // namespace hlod::compiler
