// Decides which values a preparation computes and keeps.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/module.h"

namespace hlod::prepare {

/// Where the entry computation is cut in two. Each half takes what its own results depend on, so a
/// value that is cheap to compute may be in both.
struct Cut {
  /// For each instruction, whether it has no effect and depends only on the fixed arguments and on
  /// constants.
  std::vector<bool> is_known;
  hlo::Ids prepared;  ///< The known arrays that are kept in memory for the runs, in order.
};

/// Gives Cut::is_known.
std::vector<bool> find_known(const hlo::Module& module, std::span<const int> fixed);

Cut find_cut(const hlo::Module& module, std::span<const int> fixed);

}  // namespace hlod::prepare
