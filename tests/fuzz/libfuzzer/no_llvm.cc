// Stands in for compiler/backend/cpu/emit, so that the fuzzers run the CPU's back end without
// linking LLVM. Every generated kernel comes out as no bytes at all.

#include "compiler/backend/cpu/emit/library_calls.h"
#include "compiler/backend/cpu/emit/machine_code.h"
#include "compiler/compiler.h"

namespace hlod::cpu {

bool can_emit_node(const Node& node, ElementType input, codegen::Machine) {
  return !is_complex(node.type) && !is_complex(input);
}

std::string machine_code(const ParameterizedKernel&, Isa, Effort) { return ""; }
std::string machine_code(const ParameterizedRoutine&, Isa, Effort) { return ""; }

std::string llvm_ir(std::span<const ParameterizedKernel>, std::span<const ParameterizedRoutine>,
                    Isa) {
  return "";
}

}  // namespace hlod::cpu

// The real one includes LLVM's version.
std::string_view hlod::compiler::identity() { return "fuzzer"; }
