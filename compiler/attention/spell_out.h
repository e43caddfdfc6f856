#pragma once

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// Writes a call of compiler/ir/attention.h as products and a softmax. If the scores would be very
/// large, a loop takes the queries a block at a time, so that memory stays linear in the length.
Id spell_out_attention(Builder& b, const Instruction& call);

}  // namespace hlod::passes
