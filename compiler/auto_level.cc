#include "compiler/auto_level.h"

#include "compiler/ir/custom_calls.h"

namespace hlod::compiler {
namespace {

// Generating code takes milliseconds. At `eager`, a run instead pays a fraction of a microsecond
// for each step, and a pass over memory for each array that fusion would never store.
constexpr int64_t kFewSteps = 96;
constexpr int64_t kFewPasses = 24;
constexpr int64_t kCheapElements = 1 << 20;

/// What a computation costs at `eager`, with its callees counted once for each call.
struct EagerCost {
  int64_t steps = 0;
  int64_t passes = 0;
  int64_t elements = 0;  ///< That its passes write.
};

/// Ops that only pass values on or adapt them count for nothing. How many of them there are depends
/// on whether a program came as HLO or as StableHLO, and its level must not.
EagerCost cost_of_op(const hlo::Instruction& in) {
  using enum hlo::Op;
  switch (in.op) {
    case parameter:
    case constant:
    case tuple:
    case get_tuple_element:
    case call:
    case copy:
    case broadcast:
    case reshape: return {};
    case transpose:
    case slice:
    case iota: return {.steps = 1};
    // These expand into dozens of ops, which is also how frameworks write them in HLO.
    case erfc:
    case erf_inv:
    case bessel_i1e:
    case lgamma:
    case digamma:
    case polygamma:
    case zeta:
    case next_after: return {.passes = kFewPasses + 1};
    case custom_call:
      if (custom_call_of(in).kind == hlo::CustomCallKind::identity) return {};
      break;
    default: break;
  }
  return {.steps = 1, .passes = 1, .elements = product(in.shape->dims)};
}

}  // namespace

Level choose_level(const hlo::Module& module) {
  std::vector<EagerCost> costs;
  for (const hlo::Computation& computation : module.computations) {
    EagerCost total;
    const auto add = [&](const EagerCost& cost) {
      total.steps += cost.steps;
      total.passes += cost.passes;
      total.elements += cost.elements;
    };
    for (const hlo::Instruction& in : computation.instructions) {
      add(cost_of_op(in));
      for (const hlo::ComputationId callee : in.calls) {
        if (total.passes <= kFewPasses) add(costs[callee]);
      }
      if (in.op == hlo::Op::while_loop || total.passes > kFewPasses || total.steps > kFewSteps) {
        return Level::o2;
      }
    }
    costs.push_back(total);
  }

  // The results have to be written at any level, so they are no reason to generate code.
  const hlo::Computation& entry = module.entry();
  int64_t elements = costs.back().elements;
  for (const hlo::Shape* result : leaves(entry[entry.root].shape)) {
    if (elements > 0) elements -= product(result->dims);
  }
  const bool is_narrow = std::ssize(entry.parameters) + costs.back().steps <= kFewSteps;
  return is_narrow && elements <= kCheapElements ? Level::eager : Level::o2;
}

}  // namespace hlod::compiler
