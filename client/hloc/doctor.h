#pragma once

#include <string>
#include <vector>

namespace hlod::hloc {

/// What `hloc doctor` has to say of one thing.
struct Finding {
  enum Verdict { ok, warning, problem };

  std::string subject;
  Verdict verdict;
  std::string detail;
  std::string advice;  ///< What to do, unless all is well.
};

/// Goes the way of a real compile, so it starts a daemon if none runs. It stores nothing.
std::vector<Finding> check_up();

}  // namespace hlod::hloc
