// The verifier for flat modules. Most of their instructions still obey their op's shape rule. This
// file has the rules for those that flattening changes, and checks the structure that passes.h
// promises.

#include <algorithm>

#include "compiler/ir/shape_rules/check.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/passes.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

using hlo::Check;
using Shapes = std::vector<const Shape*>;

Shapes shapes_of(const hlo::Computation& computation, std::span<const Id> ids) {
  Shapes shapes;
  for (const Id id : ids) shapes.push_back(computation[id].shape);
  return shapes;
}

void verify_passes_through(const Check& c) {
  c.require(c.result().is_tuple() &&
                c.result().members == shapes_of(c.computation, c.instruction.operands),
            "the result should be a tuple of the operands' shapes");
}

void verify_loop(const Check& c) {
  c.require(c.instruction.calls.size() == 2, "it needs a condition and a body");
  verify_passes_through(c);
  const Shape& verdict = *c.callee(0)[c.callee(0).root].shape;
  c.require(verdict.members.size() == 1 && verdict.members[0]->element == ElementType::pred &&
                verdict.members[0]->rank() == 0,
            "the condition must return (pred[])");
  c.callee_is(0, c.result().members, verdict);
  c.callee_is(1, c.result().members, c.result());
}

void verify_branch(const Check& c) {
  c.operand_is(0, ElementType::s32, {});
  std::span<const Id> rest = std::span(c.instruction.operands).subspan(1);
  for (int i = 0; i < std::ssize(c.instruction.calls); ++i) {
    const size_t count = std::min(c.callee(i).parameters.size(), rest.size());
    c.callee_is(i, shapes_of(c.computation, rest.first(count)), c.result());
    rest = rest.subspan(count);
  }
  c.require(!c.instruction.calls.empty() && rest.empty(), "each operand must go to a branch");
}

void verify_shapes(const Check& c) {
  switch (c.instruction.op) {
    case Op::call:
    case Op::fusion:
    case Op::copy:
    case Op::after_all:
    case Op::add_dependency:
    case Op::domain:
    case Op::get_dimension_size: c.fail("flattening leaves no such op");
    case Op::while_loop: return verify_loop(c);
    case Op::conditional: return verify_branch(c);
    case Op::opt_barrier: return verify_passes_through(c);
    case Op::dot:
    case Op::convolution:
      // HLO has no shape for a packed factor or for one in words. plan::verify checks those.
      if (c.list(Attr::terms).empty() && c.list(Attr::panel_columns).empty()) {
        hlo::verify_instruction(c);
      }
      return;
    case Op::bitcast_convert:
    case Op::ragged_dot:
    case Op::fft:
    case Op::triangular_solve:
    case Op::custom_call:
      // Attr::index marks an op that is in the form that its kernel takes. plan::verify checks
      // those.
      if (!c.list(Attr::index).empty()) return;
      [[fallthrough]];
    default: hlo::verify_instruction(c);
  }
}

void verify_flatness(const Check& c) {
  const Op op = c.instruction.op;
  c.require(c.result().is_array() || (c.result().is_tuple() && op != Op::parameter &&
                                      std::ranges::all_of(c.result().members, &Shape::is_array)),
            "the result must be an array, or a tuple of arrays that an op makes");
  for (int i = 0; i < c.operands() && op != Op::get_tuple_element; ++i) c.array(i);
}

}  // namespace

void verify(const hlo::Module& module) {
  for (hlo::ComputationId number = 0; number < std::ssize(module.computations); ++number) {
    const hlo::Computation& computation = module.computations[number];
    if (computation.root < 0 || computation.root >= computation.size() ||
        computation[computation.root].op != Op::tuple) {
      fail(Fault::internal, "the root of computation {} is not a tuple", number);
    }
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& in = computation[id];
      if (!std::ranges::all_of(in.operands, [&](Id x) { return x >= 0 && x < id; }) ||
          !std::ranges::all_of(in.calls, [&](auto x) { return x >= 0 && x < number; })) {
        fail(Fault::internal, "{} comes before an operand or a callee", describe(module, in));
      }
      const Check check{module, computation, in, /*is_flat=*/true};
      verify_flatness(check);
      verify_shapes(check);
    }
  }
}

}  // namespace hlod::passes
