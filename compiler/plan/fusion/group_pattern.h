// Recognises fusion groups that would become the same nest. A model's layers repeat, so most groups
// can reuse the nest of an earlier one.
#pragma once

#include <vector>

#include "compiler/plan/fusion/fusion.h"

namespace hlod::plan {

/// An encoding of all that lower_group reads of a group, except the positions of its instructions
/// in the computation.
struct GroupPattern {
  Ints words;
  hlo::Ids instructions;  ///< The instructions that `words` describes, in the same order.
};

/// Patterns from one finder can be compared across the computations of its module.
class PatternFinder {
 public:
  explicit PatternFinder(const hlo::Module& module);

  /// The result is valid until the next call.
  const GroupPattern& pattern_of(const hlo::Computation& code, const Fusion& fusion, int group);
  /// The position of an instruction in the latest pattern.
  int position_of(hlo::Id id) const { return positions_[id]; }

 private:
  void put_reference(hlo::Id id);
  void put_form(const hlo::Instruction& in, Ints& words) const;

  std::vector<hlo::ComputationId> first_equal_;  // By computation.
  std::vector<int> positions_;                   // By instruction.
  GroupPattern pattern_;
};

}  // namespace hlod::plan
