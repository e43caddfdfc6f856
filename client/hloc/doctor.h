#pragma once

#include <string>
#include <vector>

namespace hlod::hloc {

/// What `hloc doctor` has to say of one thing.
struct Check {
  enum Severity { ok, warning, problem };

  std::string subject;
  Severity severity;
  std::string detail;
  std::string advice;  ///< What to do, unless all is well.
};

/// Goes the way of a real compile, so it starts a daemon if none runs. It stores nothing.
std::vector<Check> run_checks();

}  // namespace hlod::hloc
