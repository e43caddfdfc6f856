#include "compiler/plan/fusion/group_pattern.h"

#include <map>

namespace hlod::plan {
namespace {

constexpr int kNoPosition = -1;
/// Frameworks give each reduction its own copy of its computation, so computations up to this size
/// are compared by content.
constexpr hlo::Id kLargestSharedComputation = 32;

void put_list(const auto& items, Ints& words) {
  words.push_back(std::ssize(items));
  words.insert(words.end(), items.begin(), items.end());
}

}  // namespace

PatternFinder::PatternFinder(const hlo::Module& module) {
  std::map<Ints, hlo::ComputationId> by_words;
  for (const hlo::Computation& computation : module.computations) {
    auto first = static_cast<hlo::ComputationId>(first_equal_.size());
    if (computation.size() <= kLargestSharedComputation) {
      Ints words = {computation.root};
      for (const hlo::Instruction& in : computation.instructions) {
        put_form(in, words);
        put_list(in.operands, words);
      }
      first = by_words.emplace(std::move(words), first).first->second;
    }
    first_equal_.push_back(first);
  }
}

const GroupPattern& PatternFinder::pattern_of(const hlo::Computation& code, const Fusion& fusion,
                                              int group) {
  auto& [words, instructions] = pattern_;
  for (const hlo::Id id : instructions) positions_[id] = kNoPosition;
  if (std::ssize(positions_) < code.size()) positions_.resize(code.size(), kNoPosition);
  instructions.clear();

  const auto& [root, operand, start, side_results] = fusion.groups[group];
  words.assign({operand, start, std::ssize(side_results)});
  put_reference(root);
  for (const hlo::Id id : side_results) put_reference(id);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < instructions.size(); ++next) {
    const hlo::Id id = instructions[next];
    const hlo::Instruction& in = code[id];
    const bool is_loaded =
        fusion.stored_by[id] != Fusion::kInlined && fusion.stored_by[id] != group;
    words.push_back(is_loaded + 2 * fusion.contracted[id]);
    if (is_loaded && id != root && in.op != hlo::Op::reshape && !fusion.contracted[id]) {
      words.insert(words.end(), {-1, reinterpret_cast<intptr_t>(in.shape)});
      continue;
    }
    put_form(in, words);
    if (id == root && in.op == hlo::Op::concatenate) {
      put_reference(in.operands[operand]);  // Each other operand has a group of its own.
    } else {
      words.push_back(std::ssize(in.operands));
      for (const hlo::Id input : in.operands) put_reference(input);
    }
  }
  return pattern_;
}

void PatternFinder::put_reference(hlo::Id id) {
  if (positions_[id] == kNoPosition) {
    positions_[id] = static_cast<int>(pattern_.instructions.size());
    pattern_.instructions.push_back(id);
  }
  pattern_.words.push_back(positions_[id]);
}

void PatternFinder::put_form(const hlo::Instruction& in, Ints& words) const {
  words.insert(words.end(), {static_cast<int64_t>(in.op), reinterpret_cast<intptr_t>(in.shape),
                             std::ssize(in.attributes.entries()), std::ssize(in.calls)});
  for (const auto& [attr, values] : in.attributes.entries()) {
    words.push_back(static_cast<int64_t>(attr));
    put_list(values, words);
  }
  for (const hlo::ComputationId callee : in.calls) words.push_back(first_equal_[callee]);
}

}  // namespace hlod::plan
