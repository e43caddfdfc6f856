// The CPU's kernel library can run every step of a plan, since it also interprets nests. So the
// only phase that is needed is the one that places buffers in memory, and the rest add speed.

#include "compiler/backend/cpu/cpu_backend.h"

#include "compiler/backend/cpu/code_generator.h"
#include "compiler/backend/cpu/reused_operands.h"
#include "compiler/backend/cpu/selection.h"
#include "compiler/plan/planning.h"

namespace hlod::cpu {
namespace {

using compiler::CompileState;
using compiler::Output;

class CpuBackend final : public compiler::Backend {
 public:
  CpuBackend(Isa isa, Level level)
      : isa_(isa),
        generator_(isa, level == Level::o1 ? Effort::quick : Effort::thorough),
        negligible_share_(level == Level::o1 ? 0.01 : 0.001) {}

  /// LLVM is linked in, so the compiler's identity covers its version.
  void add_to_key(Sha256&) const override {}

  bool has_library_kernel(const proto::Kernel&) const override { return true; }

  std::vector<compiler::Phase> phases() override {
    return {
        {"loops", Level::o1, Output::plan, 1,
         [](CompileState& s) { plan::double_buffer_loops(s.plan); }},
        {"operands", Level::o1, Output::plan, 1,
         [this](CompileState& s) { transpose_reused_operands(s.plan, isa_); }},
        // This precedes "pipelines", since a kernel's vector layout decides how its work splits.
        {"choose", Level::o1, Output::plan, 1,
         [this](CompileState& s) { choose_generated(s.plan, generator_, negligible_share_); }},
        {"tune", Level::o3, Output::plan, 200,
         [this](CompileState& s) {
           tune_kernels(s.plan, generator_, isa_, s.kernels, s.on_progress);
         }},
        // This precedes "memory", since the values inside a pipeline need no scratch memory.
        {"pipelines", Level::o1, Output::plan, 1,
         [](CompileState& s) { plan::form_pipelines(s.plan); }},
        {"memory", Level::eager, Output::plan, 2,
         [](CompileState& s) {
           plan::assign_memory(s.plan);
           plan::find_donations(s.plan, s.kept_parameters());
         }},
        {"slack", Level::o1, Output::plan, 1,
         [](CompileState& s) {
           if (plan::has_steps_to_overlap(s.plan)) plan::loosen_memory(s.plan);
         }},
        // This follows "memory", which finds lifetimes from the steps that a routine would hide.
        {"routines", Level::o1, Output::plan, 1,
         [](CompileState& s) { plan::form_routines(s.plan); }},
        {"dependencies", Level::o1, Output::plan, 1,
         [](CompileState& s) { plan::find_dependencies(s.plan); }},
        {"generate", Level::o1, Output::code, 75,
         [this](CompileState& s) {
           s.code = generator_.generate(s.plan, s.kernels, s.on_progress);
         }},
    };
  }

  Listing list_code(const CompileState& state) const override {
    return {"ll", generator_.listing(state.plan)};
  }

  void write_steps(const plan::Plan& plan, proto::Executable& executable) const override {
    plan::write_steps(plan, executable);
  }

 private:
  Isa isa_;
  CodeGenerator generator_;
  double negligible_share_;  ///< See choose_generated.
};

}  // namespace

std::unique_ptr<compiler::Backend> make_backend(Isa isa, Level level) {
  return std::make_unique<CpuBackend>(isa, level);
}

}  // namespace hlod::cpu
