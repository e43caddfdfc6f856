#include "compiler/passes/spmd/reducers.h"

#include <algorithm>
#include <cmath>

namespace hlod::spmd {
namespace {

/// A sharding constraint is a copy, and JAX puts them even on scalars.
hlo::Id before_copies(const hlo::Computation& computation, hlo::Id id) {
  while (computation[id].op == hlo::Op::copy) id = computation[id].operands[0];
  return id;
}

}  // namespace

std::optional<hlo::Op> plain_op(const hlo::Computation& reducer) {
  const hlo::Instruction& root = reducer[before_copies(reducer, reducer.root)];
  const bool is_plain = has(root.op, hlo::commutative) &&
                        std::ranges::is_permutation(root.operands, reducer.parameters);
  return is_plain ? std::optional(root.op) : std::nullopt;
}

bool gives_second_operand(const hlo::Computation& reducer) {
  return before_copies(reducer, reducer.root) == reducer.parameters[1];
}

std::optional<hlo::Op> fold_op(const hlo::Computation& reducer) {
  const ElementType type = reducer[reducer.root].shape->element;
  const std::optional<hlo::Op> op = plain_op(reducer);
  // Floats of one byte may lack a zero or infinities, and a complex 1 times an infinity is NaN.
  if (!op || (is_float(type) && byte_size(type) == 1)) return std::nullopt;
  return is_complex(type) && op != hlo::Op::add ? std::nullopt : op;
}

double identity_of(hlo::Op fold, ElementType type) {
  switch (fold) {
    case hlo::Op::multiply: return 1;
    case hlo::Op::maximum: return type == ElementType::pred ? 0 : -HUGE_VAL;
    case hlo::Op::minimum: return HUGE_VAL;
    case hlo::Op::bit_and: return is_signed(type) ? -1 : HUGE_VAL;
    default: return -0.0;
  }
}

bool can_share_by_or(ElementType type) {
  return !is_complex(type) && !(is_float(type) && is_sub_byte(type)) &&
         type != ElementType::f8e8m0fnu;
}

void return_bare_scalar(hlo::Computation& reducer) {
  reducer.root = reducer[reducer.root].operands[0];
}

}  // namespace hlod::spmd
