#include "compiler/plan/trip_count.h"

#include <algorithm>
#include <cmath>

#include "compiler/plan/fusion/scalar_lowering.h"

namespace hlod::plan {

using hlo::Attr;
using hlo::Id;
using hlo::Op;

std::optional<int64_t> trip_count(const hlo::Module& module, const hlo::Computation& computation,
                                  Id loop) {
  const hlo::Instruction& in = computation[loop];
  const hlo::Computation& condition = module.computations[in.calls[0]];
  const hlo::Computation& body = module.computations[in.calls[1]];
  const hlo::Ids& next = body[body.root].operands;

  // The value of a constant, or of a part of the state that starts as one and is passed on.
  const auto fixed = [&](const hlo::Computation& code, Id id) -> std::optional<double> {
    const hlo::Instruction* source = &code[id];
    if (&code != &computation && source->op == Op::parameter) {
      const int64_t number = source->attributes.number(Attr::index);
      if (next[number] != body.parameters[number]) return std::nullopt;
      source = &computation[in.operands[number]];
    }
    if (source->op != Op::constant) return std::nullopt;
    return to_double(source->shape->element, module.literal(*source));
  };

  const hlo::Instruction& test = condition[condition[condition.root].operands[0]];
  if (test.op != Op::compare ||
      test.attributes.number(Attr::direction) != static_cast<int>(hlo::Direction::lt)) {
    return std::nullopt;
  }
  const hlo::Instruction& counter = condition[test.operands[0]];
  const ElementType type = counter.shape->element;
  if (counter.op != Op::parameter || !is_integer(type) || info(type).bits < 32) return std::nullopt;
  const int64_t number = counter.attributes.number(Attr::index);
  const hlo::Instruction& sum = body[next[number]];
  if (sum.op != Op::add) return std::nullopt;
  const int side = sum.operands[0] == body.parameters[number] ? 0 : 1;
  if (sum.operands[side] != body.parameters[number]) return std::nullopt;

  const std::optional<double> first = fixed(computation, in.operands[number]);
  const std::optional<double> step = fixed(body, sum.operands[1 - side]);
  const std::optional<double> limit = fixed(condition, test.operands[1]);
  constexpr double kCannotWrap = 1 << 30;
  if (!first || !step || !limit || *step < 1 ||
      std::max({std::abs(*first), *step, std::abs(*limit)}) >= kCannotWrap) {
    return std::nullopt;
  }
  return std::max(std::ceil((*limit - *first) / *step), 0.0);
}

}  // namespace hlod::plan
