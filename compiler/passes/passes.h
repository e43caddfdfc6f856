#pragma once

#include <span>

#include "compiler/passes/builder.h"

namespace hlod::passes {

/// Inlines calls, takes tuples apart, and drops tokens and ops that change nothing.
/// An opt-barrier stays, with an operand and a result for each array that passes through it.
///
/// In the flat module that results, parameters are arrays and every root is a tuple of arrays.
/// Any other tuple is the result of one op, read only by get-tuple-element. A while has an operand
/// per array of its state. A conditional has an s32 selector, then the operands of each branch.
///
/// A host call gains a first operand and a first result: its turn, and the next. Those with effects
/// are chained by their turns, through loops and branches too, and the last turn is one more result
/// of the module. So no later pass need know of effects.
void flatten(hlo::Module& module);

/// Rewrites every collective as exchanges of chunks between this many replicas, and local ops.
void expand_collectives(hlo::Module& module, int replicas);

/// Rewrites that make a flat module cheaper and change no value.
std::span<const Rule> simplifications();
void simplify(hlo::Module& module);

/// Rewrites the ops and forms that have no kernel into those that do. Afterwards no op reads or
/// makes an empty array, and dots, convolutions, pads and windows are in the forms of expand.cc.
void expand(hlo::Module& module);

/// Throws unless the module is well formed and flat. A failure is a bug in the last pass.
void verify(const hlo::Module& module);

}  // namespace hlod::passes
