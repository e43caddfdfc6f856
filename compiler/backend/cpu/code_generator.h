#pragma once

#include <map>

#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/backend/kernel_store.h"
#include "compiler/plan/target.h"
#include "runtime/abi/isa.h"

namespace hlod::cpu {

/// Vector code for x86-64. Equal kernels compile once, and distinct ones in parallel.
class CpuTarget final : public plan::Target {
 public:
  /// `store` may be null.
  CpuTarget(Isa isa, Effort effort, compiler::KernelStore* store)
      : isa_(isa), effort_(effort), store_(store) {}

  bool can_generate(const Nest& nest) const override;
  void tune(Nest& nest, IntSpan buffer_bytes) override;
  int64_t parts(const Nest& nest) const override;
  Code generate(std::span<const plan::Kernel* const> kernels,
                const Progress& on_progress) const override;
  std::string listing(std::span<const plan::Kernel* const> kernels) const override;

 private:
  struct Functions;

  VectorLayout layout_of(const Nest& nest) const;
  Functions find_functions(std::span<const plan::Kernel* const> kernels) const;

  Isa isa_;
  Effort effort_;
  compiler::KernelStore* store_;
  std::map<std::string, VectorLayout> tuned_;  ///< By the fingerprints of nests.
};

}  // namespace hlod::cpu
