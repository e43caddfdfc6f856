// Defines what each of HLO's elementwise ops means for one element, in the nodes of a nest. Every
// level and every target goes through here, and so does constant folding.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/ir/module.h"
#include "compiler/plan/fusion/nest_builder.h"

namespace hlod::plan {

/// Also true of a bitcast between types of one size, which keeps the operand's dimensions.
bool is_elementwise(const hlo::Instruction& instruction, const hlo::Shape& first_operand);

NodeId lower_elementwise(NestBuilder& b, const hlo::Instruction& instruction,
                         std::span<const NodeId> operands);

/// What `op` is for values of an arithmetic type: on pred, add is or, and so on.
ScalarOp scalar_op_for(ScalarOp op, ElementType type);

/// The first instruction that keeps a computation from being applied to single elements, or null.
const hlo::Instruction* first_non_scalar(const hlo::Computation& computation);
/// Refuses a computation that is more than elementwise ops on single elements.
void require_scalar(const hlo::Module& module, const hlo::Computation& computation);

/// Inlines a flattened computation on scalars, and returns its results.
std::vector<NodeId> lower_application(NestBuilder& b, const hlo::Module& module,
                                      const hlo::Computation& computation,
                                      std::span<const NodeId> arguments);

/// Lowers such a computation to the body of a proto::Function.
Nest lower_function(const hlo::Module& module, const hlo::Computation& computation);

/// The op of a computation that is just one commutative op of its two parameters.
std::optional<hlo::Op> as_plain_op(const hlo::Computation& computation);
/// The same, if the op has an identity and may keep its total in the arithmetic type.
std::optional<ScalarOp> as_fold_op(const hlo::Computation& computation);

/// The bytes of an elementwise op's result on scalar constants, as the kernel library computes it.
std::string evaluate(const hlo::Module& module, const hlo::Instruction& instruction,
                     std::span<const hlo::Instruction* const> constants);

/// One real element of a literal.
double to_double(ElementType type, std::string_view bytes);
std::string from_double(ElementType type, double value);

}  // namespace hlod::plan
