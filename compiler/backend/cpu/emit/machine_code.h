// Runs LLVM's x86 code generator on one kernel at a time. The rest of the back end reaches LLVM
// only through this header and library_calls.h.
#pragma once

#include <string>

#include "compiler/backend/cpu/parameterized_routine.h"

namespace hlod::cpu {

inline constexpr size_t kCodeAlignment = 64;

/// `quick` compiles about three times as fast, and leaves more values in memory.
enum class Effort { quick, thorough };

/// Returns bytes that begin with the kernel's function, and that run at any multiple of
/// kCodeAlignment. Many threads may call these at once, since each has its own instance of LLVM's
/// code generator.
std::string machine_code(const ParameterizedKernel& kernel, Isa isa, Effort effort);
std::string machine_code(const ParameterizedRoutine& routine, Isa isa, Effort effort);

std::string llvm_ir(std::span<const ParameterizedKernel> kernels,
                    std::span<const ParameterizedRoutine> routines, Isa isa);

std::string_view llvm_version();

}  // namespace hlod::cpu
