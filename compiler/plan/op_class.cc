#include "compiler/plan/op_class.h"

#include "compiler/ir/attention.h"
#include "compiler/plan/fusion/indexer.h"
#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::plan {

using hlo::Op;

OpClass class_of(const hlo::Computation& computation, hlo::Id id) {
  const hlo::Instruction& in = computation[id];
  switch (in.op) {
    case Op::parameter:
    case Op::constant:
    case Op::get_tuple_element: return OpClass::given;
    case Op::reshape: return OpClass::alias;
    case Op::iota: return OpClass::pointwise;
    case Op::reduce:
    case Op::reduce_window: return OpClass::reduction;
    case Op::concatenate:
    case Op::pad:
    case Op::dynamic_update_slice: return OpClass::placement;
    case Op::tuple:
    case Op::opt_barrier:
    case Op::while_loop:
    case Op::conditional: return OpClass::control;
    case Op::dot:
    case Op::convolution: {
      // The phase `products` marks the floats that a nest takes, and the integers that it does not.
      const bool is_nest = is_float(in.shape->element)
                               ? !in.attributes.list(hlo::Attr::index).empty()
                               : in.attributes.list(hlo::Attr::terms).empty();
      return is_nest ? OpClass::reduction : OpClass::library;
    }
    default: break;
  }
  if (in.operands.empty()) return OpClass::library;
  return has(in.op, hlo::view) || is_elementwise(in, *computation[in.operands[0]].shape)
             ? OpClass::pointwise
             : OpClass::library;
}

hlo::Id source_of(const hlo::Computation& computation, const hlo::Instruction& user,
                  size_t operand) {
  const size_t strided = user.op != Op::dot && user.op != Op::ragged_dot         ? 0
                         : user.attributes.number(hlo::Attr::panel_columns) != 0 ? 1
                                                                                 : 2;
  const hlo::Id id = user.operands[operand];
  return operand < strided || is_attention(user) ? as_strided(computation, id).source : id;
}

hlo::Id without_reshapes(const hlo::Computation& computation, hlo::Id id) {
  while (computation[id].op == Op::reshape) id = computation[id].operands[0];
  return id;
}

}  // namespace hlod::plan
