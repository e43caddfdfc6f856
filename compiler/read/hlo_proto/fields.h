// Converts between an instruction's attributes and the fields of an HloInstructionProto.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/groups.h"
#include "compiler/read/module_builder.h"
#include "proto/hlo.pb.h"

namespace hlod::hlo {

Attributes read_attributes(Op op, const hlo_proto::Instruction& message, ModuleBuilder& builder);
void write_attributes(const Instruction& instruction, hlo_proto::Instruction& message);

Groups read_groups(const hlo_proto::Instruction& message);
void write_groups(const Groups& groups, hlo_proto::Instruction& message);

}  // namespace hlod::hlo
