#include "compiler/plan/roles.h"

#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::plan {

using hlo::Op;

Role role_of(const hlo::Computation& computation, hlo::Id id) {
  const hlo::Instruction& in = computation[id];
  switch (in.op) {
    case Op::parameter:
    case Op::constant:
    case Op::get_tuple_element: return Role::given;
    case Op::reshape: return Role::alias;
    case Op::iota: return Role::pointwise;
    case Op::reduce:
    case Op::reduce_window: return Role::reduction;
    case Op::concatenate:
    case Op::pad:
    case Op::dynamic_update_slice: return Role::placement;
    case Op::tuple:
    case Op::opt_barrier:
    case Op::while_loop:
    case Op::conditional: return Role::control;
    case Op::dot:
    case Op::convolution: return is_float(in.shape->element) ? Role::library : Role::reduction;
    default: break;
  }
  if (in.operands.empty()) return Role::library;
  return has(in.op, hlo::view) || is_elementwise(in, *computation[in.operands[0]].shape)
             ? Role::pointwise
             : Role::library;
}

hlo::Id without_reshapes(const hlo::Computation& computation, hlo::Id id) {
  while (computation[id].op == Op::reshape) id = computation[id].operands[0];
  return id;
}

}  // namespace hlod::plan
