// Joins small collectives that do not depend on each other, so that they wait for the other devices
// once. The gradients of a model's biases and norms are hundreds of such all-reduces.

#include <algorithm>
#include <map>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/order.h"
#include "compiler/passes/spmd/partition.h"
#include "compiler/passes/spmd/reducers.h"

namespace hlod::passes {
namespace {

using hlo::Op;

/// A larger array takes longer to move than to wait for, and holding it back would cost memory.
constexpr int64_t kLargestCombined = 64 << 10, kLargestCombination = 1 << 20;

/// Counts the chosen instructions on the longest path to each instruction, or else from it. No path
/// joins two chosen ones that have one count.
Ints count_on_paths(const hlo::Computation& code, const std::vector<bool>& chosen, bool before) {
  Ints counts(code.size());
  for (hlo::Id step = 0; step < code.size(); ++step) {
    const hlo::Id id = before ? step : code.size() - 1 - step;
    for (const hlo::Id operand : code[id].operands) {
      const auto [from, to] = before ? std::pair(operand, id) : std::pair(id, operand);
      counts[to] = std::max(counts[to], counts[from] + chosen[from]);
    }
  }
  return counts;
}

void join(hlo::Module& module, hlo::Computation& code, const hlo::Ids& members) {
  if (members.size() < 2) return;
  hlo::Instruction all = code[members[0]];
  all.operands.clear();
  std::vector<const hlo::Shape*> shapes;
  for (const hlo::Id id : members) {
    hlo::Instruction& in = code.instructions[id];
    all.operands.push_back(in.operands[0]);
    in = {Op::get_tuple_element,
          in.shape,
          {code.size()},
          {{hlo::Attr::index, {std::ssize(shapes)}}},
          {},
          in.origin};
    shapes.push_back(in.shape);
  }
  all.shape = module.shapes.tuple(std::move(shapes));
  code.instructions.push_back(std::move(all));
}

/// Gathers mostly begin at the arguments, and reductions end at the results. So gathers join those
/// that are as far from the start, and reductions those that are as far from the end.
void combine(hlo::Module& module, hlo::Computation& code, Op op) {
  const auto fold_of = [&](const hlo::Instruction& in) {
    return in.calls.empty() ? op : spmd::plain_op(module.computations[in.calls[0]]);
  };
  std::vector<bool> is_small;
  for (const hlo::Instruction& in : code.instructions) {
    is_small.push_back(in.op == op && in.shape->is_array() && fold_of(in) &&
                       std::max(in.shape->bytes(), code[in.operands[0]].shape->bytes()) <=
                           kLargestCombined);
  }
  if (std::ranges::count(is_small, true) < 2) return;

  struct Combination {
    hlo::Ids members;
    int64_t bytes = 0;
  };
  using Form = std::tuple<int64_t, Op, ElementType, std::vector<hlo::Attributes::Entry>>;
  std::map<Form, Combination> open;
  const Ints levels = count_on_paths(code, is_small, op == Op::all_gather);
  for (hlo::Id id = 0; id < std::ssize(is_small); ++id) {
    if (!is_small[id]) continue;
    const hlo::Instruction& in = code[id];
    Combination& own = open[{levels[id], *fold_of(in), in.shape->element, in.attributes.entries()}];
    own.members.push_back(id);
    own.bytes += std::max(in.shape->bytes(), code[in.operands[0]].shape->bytes());
    if (own.bytes >= kLargestCombination) join(module, code, std::exchange(own, {}).members);
  }
  for (const auto& [form, own] : open) join(module, code, own.members);
  const Ints all = counting(code.size());
  order_instructions(module, code, {all.begin(), all.end()});
}

}  // namespace

void combine_collectives(hlo::Module& module) {
  // Side effects run in the order of their instructions, which a combination could change.
  const std::vector<hlo::Ids> effects = find_effects(module);
  for (size_t i = 0; i < effects.size(); ++i) {
    if (effects[i].size() > 1) continue;
    for (const Op op : {Op::all_gather, Op::reduce_scatter, Op::all_reduce}) {
      combine(module, module.computations[i], op);
    }
  }
}

}  // namespace hlod::passes
