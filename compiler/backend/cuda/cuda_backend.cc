// A GPU has no interpreter, and its libraries do only a few ops. So nearly every step becomes
// generated code, even at the level `eager`.

#include "compiler/backend/cuda/cuda_backend.h"

#include "compiler/backend/cuda/generation.h"
#include "compiler/backend/cuda/joining.h"
#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/plan/planning.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

using compiler::CompileState;
using compiler::Output;

/// Handlers are bound for the CPU only. Passes have by now replaced the calls that they know.
void refuse_foreign_calls(const hlo::Module& module) {
  for (const hlo::Computation& computation : module.computations) {
    for (const hlo::Instruction& in : computation.instructions) {
      if (in.op != hlo::Op::foreign_call) continue;
      refuse("not supported: custom call {}, in {}. Only the CPU target calls handlers",
             hlo::in_quotes(foreign_target(in)), describe(module, in));
    }
  }
}

class CudaBackend final : public compiler::Backend {
 public:
  CudaBackend(CudaTarget target, Assembler* assembler) : target_(target), assembler_(assembler) {}

  void add_to_key(Sha256& key) const override { key.field("assembler", version_of(assembler_)); }

  bool has_library_kernel(const proto::Kernel& spec) const override {
    return cuda::has_library_kernel(spec);
  }

  std::vector<compiler::Phase> phases() override {
    return {
        // This follows planning, so that the scheduler sees one step for each op, and so that only
        // the copies that could not be removed get code.
        {"lower", Level::eager, Output::plan, 2,
         [this](CompileState& s) {
           refuse_foreign_calls(s.module);
           lower_calls(s.plan, target_);
         }},
        // This precedes "memory", since the values that stay in shared memory need no scratch.
        {"join", Level::o1, Output::plan, 1, [](CompileState& s) { join_kernels(s.plan); }},
        {"memory", Level::eager, Output::plan, 2,
         [](CompileState& s) {
           plan::assign_memory(s.plan);
           plan::find_donations(s.plan, s.kept_parameters());
         }},
        {"generate", Level::eager, Output::code, 400,
         [this](CompileState& s) {
           s.code = generate_program(s.plan, target_, assembler_, s.kernels, s.on_progress);
         }},
    };
  }

  Listing list_code(const CompileState& state) const override {
    return {"ptx", list_ptx(state.code)};
  }

  /// The steps are in the code section, so the entry block of the program section is empty.
  void write_steps(const plan::Plan&, proto::Executable& executable) const override {
    executable.add_blocks();
  }

 private:
  CudaTarget target_;
  Assembler* assembler_;
};

}  // namespace

std::unique_ptr<compiler::Backend> make_backend(CudaTarget target, Assembler* assembler) {
  return std::make_unique<CudaBackend>(target, assembler);
}

}  // namespace hlod::cuda
