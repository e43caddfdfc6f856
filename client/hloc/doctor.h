// The checks of `hloc doctor`.
#pragma once

#include <string>
#include <vector>

namespace hlod::hloc {

/// The result of one check.
struct Check {
  enum Severity { ok, warning, problem };

  std::string subject;
  Severity severity;
  std::string detail;
  std::string advice;  ///< What to do, unless all is well.
};

/// Makes a real compile, so it starts a daemon if none is running. It adds nothing to the cache.
std::vector<Check> run_checks();

}  // namespace hlod::hloc
