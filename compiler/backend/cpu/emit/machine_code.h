#pragma once

#include <string>

#include "compiler/backend/cpu/parameterized_routine.h"

namespace hlod::cpu {

inline constexpr size_t kCodeAlignment = 64;

/// `quick` compiles about three times as fast, and leaves more values in memory.
enum class Effort { quick, thorough };

/// A kernel as bytes that run at any multiple of kCodeAlignment, starting with its function.
/// Safe to call from many threads; each keeps a code generator of its own.
std::string machine_code(const ParameterizedKernel& kernel, Isa isa, Effort effort);
std::string machine_code(const ParameterizedRoutine& routine, Isa isa, Effort effort);

std::string llvm_ir(std::span<const ParameterizedKernel> kernels,
                    std::span<const ParameterizedRoutine> routines, Isa isa);

std::string_view llvm_version();

}  // namespace hlod::cpu
