#include "compiler/plan/memory/branch_state.h"

#include <algorithm>
#include <set>

namespace hlod::plan {
namespace {

using hlo::Id;
using hlo::Instruction;
using hlo::Op;

/// It bounds the search for each result, in instructions.
constexpr int kLongestSearch = 256;

class SourceFinder {
 public:
  explicit SourceFinder(const hlo::Module& module) : module_(module) {}

  /// For each branch, the operand of the conditional whose memory this result could keep, or kNone.
  hlo::Ids operands_for(const Instruction& conditional, int64_t result) {
    hlo::Ids operands;
    int64_t first = 1;
    for (const hlo::ComputationId callee : conditional.calls) {
      const hlo::Computation& branch = module_.computations[callee];
      const Id source = parameter_for(branch, branch[branch.root].operands[result]);
      operands.push_back(source == hlo::kNone
                             ? hlo::kNone
                             : conditional.operands[first + number_of(branch[source])]);
      first += std::ssize(branch.parameters);
    }
    return operands;
  }

 private:
  static int64_t number_of(const Instruction& in) { return in.attributes.number(hlo::Attr::index); }

  /// Follows a value back through the ops that work in place.
  Id parameter_for(const hlo::Computation& code, Id id) {
    while (id != hlo::kNone && code[id].op != Op::parameter) {
      if (--steps_left_ < 0) return hlo::kNone;
      const Instruction& in = code[id];
      if (in.op == Op::get_tuple_element) {
        id = operand_for(code[in.operands[0]], number_of(in));
      } else {
        id = operand_for(in, 0);
      }
    }
    return id;
  }

  Id operand_for(const Instruction& in, int64_t result) {
    switch (in.op) {
      case Op::reshape:
      case Op::dynamic_update_slice:
      case Op::scatter:
      case Op::opt_barrier:
      case Op::while_loop: return in.operands[result];
      case Op::conditional: return std::ranges::max(operands_for(in, result));
      default: return hlo::kNone;
    }
  }

  const hlo::Module& module_;
  int steps_left_ = kLongestSearch;
};

}  // namespace

std::vector<BranchState> find_branch_state(const hlo::Module& module,
                                           const Instruction& conditional) {
  // Copying a smaller array costs no more than a step does.
  constexpr int64_t kFewestBytes = 256;
  std::vector<BranchState> state;
  std::set<Id> taken;
  for (int result = 0; result < std::ssize(conditional.shape->members); ++result) {
    if (conditional.shape->members[result]->bytes() < kFewestBytes) continue;
    const hlo::Ids operands = SourceFinder(module).operands_for(conditional, result);
    const auto [least, operand] = std::ranges::minmax(operands);
    if (operand != hlo::kNone && taken.insert(operand).second) {
      state.push_back({result, operand, least == operand});
    }
  }
  return state;
}

}  // namespace hlod::plan
