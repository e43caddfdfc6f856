#include "compiler/ir/custom_calls.h"

#include "compiler/ir/attention.h"
#include "tests/reference/ops.h"

namespace hlod::reference {

Arrays custom_call(const Step& step) {
  const hlo::CustomCall& call = hlo::custom_call_of(step.instruction);
  if (is_attention(step.instruction)) return attention(step);
  if (call.kind == hlo::CustomCallKind::top_k) return top_k(step, true);
  if (call.kind != hlo::CustomCallKind::identity) refuse_to_evaluate(call.name);
  Arrays results;
  for (const auto& operand : step.operands) results.push_back(*operand);
  return results;
}

}  // namespace hlod::reference
