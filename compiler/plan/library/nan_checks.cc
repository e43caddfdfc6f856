#include "compiler/plan/library/nan_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/plan/op_class.h"

namespace hlod::plan {

std::vector<std::pair<Value, Kernel>> nan_checks(const hlo::Module& module,
                                                 const hlo::Computation& computation, hlo::Id id) {
  const hlo::Instruction& in = computation[id];
  const bool is_argument = in.op == hlo::Op::parameter && &computation == &module.entry();
  // A NaN constant is often a filler that is never chosen, so it counts only once an op passes it
  // on.
  const bool only_moves = class_of(computation, id) == OpClass::given || has(in.op, hlo::view) ||
                          in.op == hlo::Op::iota;
  if (only_moves && !is_argument) return {};

  std::vector<std::string> operands;
  for (const hlo::Id operand : in.operands)
    operands.push_back(to_string(*computation[operand].shape));
  const std::string message =
      is_argument ? fmt::format("argument {} ({}) holds a NaN",
                                in.attributes.number(hlo::Attr::index), to_string(*in.shape))
                  : fmt::format("{} made the first NaN, in {} = {}({})", describe(module, in),
                                to_string(*in.shape), info(in.op).name, fmt::join(operands, ", "));

  std::vector<std::pair<Value, Kernel>> checks;
  const std::vector<const hlo::Shape*> results = leaves(in.shape);
  for (int i = 0; i < std::ssize(results); ++i) {
    const ElementType type = component_type(results[i]->element);
    if (!is_float(type)) continue;
    Kernel& kernel = checks.emplace_back(Value{id, i}, Kernel{.name = "nan-check"}).second;
    proto::NanCheck& spec = *kernel.spec.mutable_nan_check();
    spec.set_type(static_cast<uint32_t>(type));
    spec.set_count(results[i]->bytes() / byte_size(type));
    spec.set_message(message);
  }
  return checks;
}

}  // namespace hlod::plan
