// Turns a plan's nests and routines into vector code for x86-64.
#pragma once

#include <map>

#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/backend/phase.h"

namespace hlod::cpu {

class CodeGenerator {
 public:
  CodeGenerator(Isa isa, Effort effort) : isa_(isa), effort_(effort) {}

  bool can_generate(const Nest& nest) const;

  /// Gives this nest a layout other than the one that choose_layout would.
  void use_layout(const Nest& nest, const VectorLayout& layout);

  /// The plan::Kernel::parts of the code that this nest would get.
  int64_t parts(const Nest& nest) const;

  /// Compiles the kernels that are marked as generated, and fills in their specs. Returns the code
  /// that those point into. Equal kernels compile once, and distinct ones in parallel. `store` may
  /// be null.
  std::string generate(plan::Plan& plan, compiler::KernelStore* store,
                       const compiler::ProgressListener& on_progress) const;

  /// The LLVM IR of the same kernels.
  std::string listing(const plan::Plan& plan) const;

 private:
  struct Functions;

  VectorLayout layout_of(const Nest& nest) const;
  Functions find_functions(const plan::Plan& plan) const;

  Isa isa_;
  Effort effort_;
  std::map<std::string, VectorLayout> tuned_;  ///< The keys are the fingerprints of nests.
};

}  // namespace hlod::cpu
