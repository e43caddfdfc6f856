#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

std::vector<const Shape*> operand_shapes(const Check& c) {
  std::vector<const Shape*> shapes(c.operands());
  for (int i = 0; i < c.operands(); ++i) shapes[i] = &c.operand(i);
  return shapes;
}

}  // namespace

void parameter(const Check& c) {
  const int64_t number = c.number(Attr::index);
  const Ids& parameters = c.computation.parameters;
  c.require(number >= 0 && number < std::ssize(parameters) &&
                &c.computation[parameters[number]] == &c.instruction,
            "its computation does not list it under its number");
}

void constant(const Check& c) {
  c.require(std::ssize(c.module.literal(c.instruction)) == c.result_array().bytes(),
            "the value has the wrong number of elements");
}

void tuple(const Check& c) {
  c.require(c.result().is_tuple() && c.result().members == operand_shapes(c),
            "the result should be a tuple of the operands' shapes");
}

void get_tuple_element(const Check& c) {
  const Shape& whole = c.operand(0);
  const int64_t index = c.number(Attr::index);
  c.require(whole.is_tuple(), "the operand must be a tuple");
  c.require(index >= 0 && index < std::ssize(whole.members), "the tuple has no such element");
  c.result_is(*whole.members[index]);
}

void call(const Check& c) { c.callee_is(0, operand_shapes(c), c.result()); }

void while_loop(const Check& c) {
  const Shape& state = c.operand(0);
  const Computation& condition = c.callee(0);
  const Shape& verdict = *condition[condition.root].shape;
  c.require(verdict.element == ElementType::pred && verdict.rank() == 0,
            "the condition must return pred[]");
  c.callee_is(0, {&state}, verdict);
  c.callee_is(1, {&state}, state);
  c.result_is(state);
}

void conditional(const Check& c) {
  const int branches = static_cast<int>(c.instruction.calls.size());
  c.require(branches > 0 && c.operands() == branches + 1,
            "it needs a selector, and one operand for each branch");
  if (c.operand(0).element == ElementType::pred) {
    c.operand_is(0, ElementType::pred, {});
    c.require(branches == 2, "a pred selects between exactly two branches");
  } else {
    c.operand_is(0, ElementType::s32, {});
  }
  for (int i = 0; i < branches; ++i) c.callee_is(i, {&c.operand(i + 1)}, c.result());
}

void identity(const Check& c) { c.result_is(c.operand(0)); }

void after_all(const Check& c) {
  for (int i = 0; i < c.operands(); ++i) c.operand_is(i, ElementType::token, {});
  c.result_is(ElementType::token, {});
}

void get_dimension_size(const Check& c) {
  const Shape& x = c.array(0);
  c.require(x.dims[c.dimension(Attr::dimensions, x.rank())] <= INT32_MAX,
            "the size does not fit in an s32");
  c.result_is(ElementType::s32, {});
}

}  // namespace hlod::hlo::rules
