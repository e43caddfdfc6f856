// Writes a module as XLA would have, with names, layouts and metadata, so that XLA can print it.
#pragma once

#include <string>
#include <vector>

#include "compiler/explain/describe/fusions.h"

namespace hlod::compiler {

/// A text for each instruction of each computation.
using InstructionTexts = std::vector<std::vector<std::string>>;

/// Gives each instruction a name of its own that tells what it does, such as
/// "tanh_reduce_fusion.2".
InstructionTexts name_instructions(const hlo::Module& module);

/// Returns the opcode by which people know an instruction, or a custom call's target.
std::string kind_of_work(const hlo::Instruction& instruction);

/// Adds the computations to `message`. Each of `configs` becomes a backend_config, unless it is
/// empty. An op that XLA lacks is written as a custom call.
void write_for_xla(const FusedModule& fused, const InstructionTexts& names,
                   const InstructionTexts& configs, hlo_proto::Module& message);

}  // namespace hlod::compiler
