// The back end for x86-64 processors.
#pragma once

#include "compiler/backend/backend.h"

namespace hlod::cpu {

std::unique_ptr<compiler::Backend> make_backend(Isa isa, Level level);

}  // namespace hlod::cpu
