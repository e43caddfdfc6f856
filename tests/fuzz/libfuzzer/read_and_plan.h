#pragma once

#include <string_view>

#include "compiler/compiler.h"
#include "compiler/ir/module.h"
#include "proto/executable.pb.h"

namespace hlod::fuzz {

/// The program section for a canonical module. Its generated kernels have no code behind them.
proto::Executable plan_program(hlo::Module module, const compiler::Options& options);

/// Takes `bytes` through `read` and, if they verify, through all of the compiler but its code
/// generator. What the compiler writes must read back and load. Any failure but a refusal escapes.
void read_and_plan(hlo::Module (*read)(std::string_view, int partitions), std::string_view bytes);

}  // namespace hlod::fuzz
