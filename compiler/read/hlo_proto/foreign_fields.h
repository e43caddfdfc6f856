// Converts between a custom call that is for a handler and the fields of an HloInstructionProto.
#pragma once

#include "compiler/read/foreign_calls.h"
#include "proto/hlo.pb.h"

namespace hlod::hlo {

/// Reads all but the target and the backend_config, which every custom call has.
void read_foreign_fields(const hlo_proto::Instruction& message, StatedCall& call);

/// Writes all but the opcode.
void write_foreign_fields(const Computation& computation, const Instruction& call,
                          hlo_proto::Instruction& message);

}  // namespace hlod::hlo
