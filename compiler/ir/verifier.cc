#include "compiler/ir/verifier.h"

#include <algorithm>

#include "compiler/ir/bounds.h"
#include "compiler/ir/shape_rules/check.h"
#include "compiler/ir/spelling.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

/// The size of a computation once every call in it has been inlined.
struct Expansion {
  int depth = 0;
  int64_t instructions = 0;
};

}  // namespace

void verify_instruction(const Check& check) {
  const Instruction& instruction = check.instruction;
  const OpInfo& op = info(instruction.op);
  if (op.arity != OpInfo::kVariadic && op.arity != check.operands()) {
    check.fail(fmt::format("{} takes {} operand{}", op.name, op.arity, op.arity == 1 ? "" : "s"));
  }
  const size_t callees = callee_keys(op.op).size();
  if (op.op != Op::conditional && instruction.calls.size() != callees) {
    check.fail(fmt::format("{} calls {} computation{}", op.name, callees, callees == 1 ? "" : "s"));
  }
  for (const auto& [attr, values] : instruction.attributes.entries()) {
    if (has(op.op, internal)) break;  // An exchange has an attribute that uses all 64 bits.
    if (std::ranges::any_of(values, [](int64_t v) { return v < -kMaxSize || v > kMaxSize; })) {
      check.fail(fmt::format("{} is out of range", text_name(op.op, attr)));
    }
  }
  op.shape_rule(check);
}

void verify(const Module& module) {
  std::vector<Expansion> expansions;
  for (const Computation& computation : module.computations) {
    Expansion expansion;
    for (const Instruction& instruction : computation.instructions) {
      verify_instruction({module, computation, instruction});
      ++expansion.instructions;
      for (const ComputationId callee : instruction.calls) {
        expansion.depth = std::max(expansion.depth, expansions[callee].depth + 1);
        expansion.instructions += expansions[callee].instructions;
      }
      if (expansion.depth > kMaxCallDepth) {
        refuse("{}: calls nest deeper than the limit of {}", describe(module, instruction),
               kMaxCallDepth);
      }
      if (expansion.instructions > kMaxInstructions) {
        refuse("{}: with its calls expanded, the module passes the limit of {} instructions",
               describe(module, instruction), kMaxInstructions);
      }
    }
    expansions.push_back(expansion);
  }
}

}  // namespace hlod::hlo
