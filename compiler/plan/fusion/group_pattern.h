#pragma once

#include <vector>

#include "compiler/plan/fusion/fusion.h"

namespace hlod::plan {

/// All that lower_group reads of a group, apart from where its instructions lie. A model's layers
/// repeat, and so most groups have the pattern, and the nest, of an earlier one.
struct GroupPattern {
  Ints words;
  hlo::Ids instructions;  ///< Those that `words` tell of, in their order.
};

/// Patterns from one finder can be compared across the computations of its module.
class PatternFinder {
 public:
  explicit PatternFinder(const hlo::Module& module);

  /// Lasts until the next call.
  const GroupPattern& pattern_of(const hlo::Computation& code, const Fusion& fusion, int group);
  /// Where an instruction is in the last pattern.
  int position_of(hlo::Id id) const { return positions_[id]; }

 private:
  void put_reference(hlo::Id id);
  void put_form(const hlo::Instruction& in, Ints& words) const;

  std::vector<hlo::ComputationId> first_equal_;  // By computation.
  std::vector<int> positions_;                   // By instruction.
  GroupPattern pattern_;
};

}  // namespace hlod::plan
